"""Tables and linear methods, against naive loops and exact answers."""

import gymnasium
import jax
import numpy as np
import pytest
from probes import Scripted, one_rollout, training_of
from qwell.learners import linear

import qwell
from qwell.envs.task import Task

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


def learnt(rounds=300, **settings):
    training = training_of(env := Recorded(), **TEXTBOOK | settings)
    env.steps.clear()
    for _ in range(rounds):
        one_rollout(training)
    return np.array([training.agent().q_values(state) for state in range(5)]), env.steps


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
            *(each.parameters()["weights"] for each in (table, linear_method)), atol=1e-6
        )
    assert np.count_nonzero(table.parameters()["weights"]) >= 8


def test_copies_that_meet_in_one_cell_do_not_overshoot():
    env = lambda: Scripted(lambda t, a: (0, 1, True, False, {}), gymnasium.spaces.Discrete(1))  # noqa: E731
    one_rollout(training := training_of(env, algo="q-learning", envs=100, learning_rate=0.9))
    assert training.agent().q_values(0) == pytest.approx([1, 1])


def test_traces_keep_all_that_matters():
    learner = training_of(Recorded(), algo="sarsa", gamma=0.9, trace_decay=0.9).learner
    assert 0.81 ** (learner.memory_rows - 1) <= linear.FAINTEST_TRACE


@pytest.mark.parametrize(
    ("env", "settings", "shape"),
    [
        ("Taxi-v4", {}, (500, 6)),
        ("Blackjack-v1", {}, (704, 2)),
        ("qwell/HeatPump-v0", {}, (23_040 // 5, 5)),
        ("MountainCar-v0", {"grid_step": [0.1, 0.01]}, (19 * 15, 3)),
    ],
)
def test_table_sizes(env, settings, shape):
    assert training_of(env, algo="q-learning", **settings).parameters()["weights"].shape == (
        1,
        *shape,
    )


def test_an_all_zero_table_explores_ties_but_acts_the_same_every_time():
    training = training_of(env := Recorded(), algo="q-learning", epsilon_start=0.0)
    assert {training.agent().act(0) for _ in range(20)} == {0}
    env.unwrapped.script = lambda t, a: (0, 0, False, False, {})
    env.steps.clear()
    for _ in range(40):
        one_rollout(training)
    assert np.mean([step[1] for step in env.steps]) == pytest.approx(0.5, abs=0.12)


def share_of_optimum(agent, name):
    model = Task(name).model
    table = np.asarray(jax.jit(agent.q)(agent.parameters, np.arange(model.states)[:, None]))
    policy = np.eye(model.actions)[table.argmax(-1)]
    ours, best = (model.action_values(0.99, each) for each in (policy, None))
    live = model.starts > 0
    return ours[policy > 0][live] @ model.starts[live] / (best.max(-1)[live] @ model.starts[live])


@pytest.mark.parametrize("algo", ["q-learning", "auto"])
@pytest.mark.parametrize(
    ("name", "slack"),
    [
        ("qwell/Rooms-v0", 1e-6),
        ("Taxi-v4", 1e-6),
        ("CliffWalking-v1", 1e-6),
        ("FrozenLake-v1", 0.02),
    ],
)
def test_defaults_find_the_optimal_policy(algo, name, slack):
    agent = qwell.train(name, algo=algo)
    assert agent.on_twin
    assert share_of_optimum(agent, name) == pytest.approx(1, abs=slack)


@pytest.mark.parametrize("features", ["tiles", "rbf", "fourier", "polynomial", "grid"])
def test_each_kind_of_features_fits_a_smooth_function(features):
    def env():
        rng, state = np.random.default_rng(0), np.zeros(2)

        def script(age, action):
            reward, state[:] = 3 * state[0] ** 2 - state[1] * (action or -1), rng.uniform(-1, 1, 2)
            return state, reward, True, False, {}

        return Scripted(script, gymnasium.spaces.Box(-1, 1, (2,)))

    agent = qwell.train(
        env(),
        algo="q-learning",
        features=features,
        steps=20_000,
        rollout=100,
        epsilon_end=1.0,
        evaluate_every=0,
    )
    for x, y in ((0.55, 0.45), (-0.05, -0.75)):
        assert agent.q_values([x, y]) == pytest.approx([3 * x * x + y, 3 * x * x - y], abs=0.15)


def test_tile_coded_sarsa_solves_mountain_car():
    agent = qwell.train("MountainCar-v0", algo="sarsa", features="tiles")
    assert qwell.evaluate(agent, seed=7).mean >= -110


def test_dqn_learns_the_rule_of_tic_tac_toe():
    assert qwell.train("qwell/TicTacToe-v0", algo="dqn").score.mean == pytest.approx(1.4)


def test_features_too_many_to_hold_are_refused():
    with pytest.raises(qwell.InputError, match="Lower bins"):
        qwell.train("Acrobot-v1", algo="sarsa", features="tiles", bins=100)


@pytest.mark.parametrize(
    "settings",
    [
        {"method": "td"},
        {"method": "td", "trace_decay": 0.7},
        {"method": "td", "features": "tiles"},
        {"method": "td", "hidden": [16]},
        {"method": "monte-carlo"},
        {"method": "monte-carlo", "features": "rbf"},
        {"method": "monte-carlo", "hidden": [16], "n_step": 50, "steps": 80_000},
        {"method": "lstd"},
        {"method": "least-squares-mc", "steps": 20_000},
    ],
)
def test_prediction_finds_the_random_policys_values(settings):
    exact = Task("qwell/Corridor-v0").model.action_values(0.9, np.full((6, 2), 0.5)).mean(-1)
    values = qwell.predict("qwell/Corridor-v0", gamma=0.9, **{"steps": 30_000} | settings)
    assert [values(state) for state in range(5)] == pytest.approx(exact[:5], abs=0.04)


def test_prediction_follows_the_given_policy():
    values = qwell.predict("qwell/Corridor-v0", lambda state: 1, "lstd", gamma=0.9, steps=200)
    assert [values(state) for state in range(5)] == pytest.approx([0.6561, 0.729, 0.81, 0.9, 1])
