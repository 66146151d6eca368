"""Tables and linear methods, against naive loops and exact answers."""

import gymnasium
import numpy as np
import pytest
from probes import Scripted, one_rollout, training_of

import qwell
from qwell.algorithms import temporal_difference

ALPHA, GAMMA, EPSILON = 0.05, 0.9, 0.3
TEXTBOOK = {
    "learning_rate": ALPHA,
    "gamma": GAMMA,
    "epsilon_schedule": "constant",
    "epsilon_start": EPSILON,
    "rollout": 1,
}


class Recorded(gymnasium.Wrapper):
    """A slippery ring of five states with two exits, which remembers what happened."""

    def __init__(self):
        rng, self.steps = np.random.default_rng(0), []

        def script(age, action):
            state = int(rng.integers(5))
            return state, rng.normal(action or 0), state == 4 and age > 0, age == 6, {}

        super().__init__(Scripted(script, gymnasium.spaces.Discrete(5)))

    def reset(self, **options):
        self.state, info = self.env.reset(**options)
        return self.state, info

    def step(self, action):
        result = self.env.step(action)
        self.steps.append((self.state, action, result[1], result[0], result[2], result[3]))
        self.state = result[0]
        return result


def weights_of(training):
    return training.policy()[1]["weights"]


def learnt(**settings):
    training = training_of(env := Recorded(), **TEXTBOOK | settings)
    env.steps.clear()
    for _ in range(300):
        one_rollout(training)
    agent = training.agent()
    return np.array([agent.q_values(state) for state in range(5)]), env.steps


def expected_value(values):
    return (1 - EPSILON) * values.max() + EPSILON * values.mean()


@pytest.mark.parametrize(
    ("algo", "decay"), [("q-learning", 0), ("sarsa", 0), ("expected-sarsa", 0), ("sarsa", 0.8)]
)
def test_a_table_makes_the_textbooks_updates(algo, decay):
    table, steps = learnt(algo=algo, trace_decay=decay or None)
    q, trace = np.zeros((2, 5, 2))
    for t, (state, action, reward, after, ended, cut) in enumerate(
        steps[: len(steps) - (algo == "sarsa")]
    ):
        value = q[after].max() if algo == "q-learning" else expected_value(q[after])
        value = q[after, steps[t + 1][1]] if algo == "sarsa" and not (cut or ended) else value
        trace[state, action] += 1
        q += ALPHA * trace * (reward + GAMMA * value * (not ended) - q[state, action])
        trace *= GAMMA * decay * (not (ended or cut))
    np.testing.assert_allclose(table, q, atol=1e-5)


@pytest.mark.parametrize(("algo", "n"), [("expected-sarsa", 3), ("monte-carlo", 6)])
def test_n_step_and_monte_carlo_updates(algo, n):
    table, steps = learnt(algo=algo, n_step=n)
    q, waiting = np.zeros((5, 2)), []
    for step in steps:
        waiting.append(step)
        *_, after, ended, cut = step
        due = len(waiting) if ended or cut else int(len(waiting) == n)
        change = np.zeros_like(q)
        for first, (state, action, *_) in enumerate(waiting[:due]):
            rewards = [each[2] for each in waiting[first:]] + [
                expected_value(q[after]) * (not ended)
            ]
            change[state, action] += np.polyval(rewards[::-1], GAMMA) - q[state, action]
        q, waiting = q + ALPHA * change, waiting[due:]
    np.testing.assert_allclose(table, q, atol=1e-5)


@pytest.mark.parametrize("features", ["one-hot", lambda state: np.eye(5)[state]])
def test_one_hot_features_equal_the_table_update_for_update(features):
    table, linear_method = (
        training_of(Recorded(), algo="sarsa", **TEXTBOOK, **more)
        for more in ({}, {"features": features})
    )
    for _ in range(100):
        one_rollout(table), one_rollout(linear_method)
        np.testing.assert_allclose(
            *(weights_of(each) for each in (table, linear_method)), atol=1e-6
        )
    assert np.count_nonzero(weights_of(table)) >= 8


def test_environments_that_meet_in_one_cell_do_not_overshoot():
    env = lambda: Scripted(lambda t, a: (0, 1, True, False, {}), gymnasium.spaces.Discrete(1))  # noqa: E731
    one_rollout(training := training_of(env, algo="q-learning", envs=100, learning_rate=0.9))
    assert training.agent().q_values(0) == pytest.approx([1, 1])


def test_traces_keep_all_that_matters():
    algorithm = training_of(Recorded(), algo="sarsa", gamma=0.9, trace_decay=0.9).algorithm
    assert 0.81**algorithm.trace_length <= temporal_difference.SMALLEST_TRACE


def test_an_all_zero_table_explores_ties_but_acts_the_same_every_time():
    training = training_of(env := Recorded(), algo="q-learning", epsilon_start=0.0)
    assert {training.agent().act(0) for _ in range(20)} == {0}
    env.unwrapped.script = lambda t, a: (0, 0, False, False, {})
    env.steps.clear()
    for _ in range(40):
        one_rollout(training)
    assert np.mean([step[1] for step in env.steps]) == pytest.approx(0.5, abs=0.12)


def test_tile_coded_sarsa_solves_mountain_car():
    agent = qwell.train("MountainCar-v0", algo="sarsa", features="tiles")
    assert qwell.evaluate(agent, seed=7).mean >= -110
