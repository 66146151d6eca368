"""Recurrent agents: what they can learn, and that nothing passes between episodes."""

import warnings
from functools import partial

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.experimental.functional import FuncEnv
from onnx_models import exported
from probes import Scripted, one_rollout, training_of
from test_runs import crashed, same_runs

import qwell
from qwell.replay import frames

DELAY = 6
SMALL = {"hidden": [16, 16], "memory_size": 16, "sequence_length": 10, "burn_in": 5}


class Recall(gymnasium.Env):
    """Repeat, at the last step, the sign that the first one showed."""

    observation_space, action_space = spaces.Box(-1, 1, (2,)), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.bit, self.age = self.np_random.integers(2), 0
        return np.float32([2 * self.bit - 1, 0]), {}

    def step(self, action):
        self.age += 1
        over = self.age == DELAY
        return (
            np.float32([0, self.age / DELAY]),
            float(over and action == self.bit),
            over,
            False,
            {},
        )


class JaxRecall(FuncEnv):
    observation_space, action_space = Recall.observation_space, Recall.action_space

    def initial(self, rng, params=None):
        return jax.random.randint(rng, (), 0, 2), jnp.int32(0)

    def transition(self, state, action, rng, params=None):
        return state[0], state[1] + 1

    def observation(self, state, rng, params=None):
        return jnp.array([(2 * state[0] - 1) * (state[1] == 0), state[1] / DELAY])

    def reward(self, state, action, next_state, rng, params=None):
        return (next_state[1] == DELAY) * (action == state[0]) * 1.0

    def terminal(self, state, rng, params=None):
        return state[1] == DELAY


@pytest.fixture(scope="module")
def agent():
    return qwell.train(Recall, algo="r2d2", steps=24_000, train_every=20, gamma=0.9, **SMALL)


def episode(agent, bit):
    agent.reset()
    seen = [[2 * bit - 1, 0], *([0, age / DELAY] for age in range(1, DELAY))]
    return np.array([(agent.q_values(each), agent.act(each))[0] for each in seen])


def test_r2d2_learns_the_values_that_need_memory_and_dqn_cannot(agent):
    assert agent.score.mean == 1
    assert episode(agent, 1).max(-1) == pytest.approx(0.9 ** np.arange(DELAY)[::-1], abs=0.12)
    assert qwell.train(Recall, algo="dqn", steps=24_000).score.mean < 0.7


def test_recurrence_is_a_switch_for_pqn_in_the_compiled_loop():
    sizes = SMALL | {"burn_in": None}  # which only replayed sequences have
    assert qwell.train(JaxRecall, algo="pqn", recurrent=True, steps=30_000, **sizes).score.mean == 1


def test_reset_clears_the_memory_and_q_values_leaves_it_alone(agent):
    first, other, again = (episode(agent, bit) for bit in (0, 1, 0))
    assert (first == again).all()
    assert first[-1].argmax() != other[-1].argmax()
    agent.save("agent.safetensors")
    assert (episode(qwell.load("agent.safetensors"), 0) == first).all()


def test_onnx_passes_the_state_along(agent):
    model, state = exported(agent), {}
    expected = np.stack([episode(agent, bit) for bit in (0, 1)], 1)
    for age in range(DELAY):
        seen = np.float32([[sign * (age == 0), age / DELAY] for sign in (-1, 1)])
        values, _, state["state"] = model.run(None, {"observation": seen, **state})
        np.testing.assert_allclose(values, expected[age], atol=1e-4)


def test_a_missing_reward_warns_only_where_rewards_varied(agent):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        episode(agent, 0)
    varied = agent.parameters | {"rewards": np.float32([0, 1])}
    other = qwell.Agent(agent.q, varied, agent.layout, agent.origin)
    other.act([1, 0])
    assert (other.q_values([0, 0], reward=1) != other.q_values([0, 0], reward=0)).any()
    with pytest.warns(UserWarning, match="reward="):
        other.act([0, 0])


def ticking(age, action):
    return [age], age, False, age == 3, {}


@pytest.fixture(scope="module")
def replayed():
    """A window of episodes that a time limit cuts after three steps, from a frozen network."""
    settings = SMALL | {"n_step": 2, "gamma": 0.5, "normalize": False, "envs": 1}
    training = training_of(partial(Scripted, ticking), algo="r2d2", **settings)
    for _ in range(4):
        one_rollout(training)
    lesson, state = training.learner.lesson, training.state
    return training, lesson, state, *lesson.window(state.memory.ring.steps, jnp.array([1]))


def acted_values(training, steps):
    """The values that acting would give after each step of one episode, worked out step by step."""
    q, parameters = training.learner.q, training.state.parameters
    step, carry, values = jax.jit(q.step), np.zeros((1, q.carry_size), np.float32), []
    told = [(0, 0, 0, 0), *((1, action, age + 1, 0) for age, action in enumerate(steps))]
    for age, cue in enumerate(told):
        cue = qwell.types.Cue(*np.float32(cue)[:, None])
        found, carry = step(parameters, np.float32([[age]]), cue, carry, None)
        values.append(np.asarray(found)[0])
    return np.array(values)


def test_a_replayed_sequence_matches_acting_and_bootstraps_from_the_true_last_state(replayed):
    training, lesson, state, window, core = replayed
    assert np.abs(core).max() > 0  # it begins in mid-episode, at step 10
    marks = jax.jit(lesson.marks)(state.parameters, state.parameters, window, core, state.frames)
    for first in (5, 8, 11):  # steps 15, 18 and 21 begin episodes
        best = acted_values(training, window.action[first : first + 3, 0]).max(-1)
        expected = [1 + 0.5 * 2 + 0.25 * best[2], 2 + 0.5 * 3 + 0.25 * best[3], 3 + 0.5 * best[3]]
        assert marks[1][first - 5 : first - 2, 0, 0] == pytest.approx(expected, abs=1e-4)


def test_the_stored_state_is_used_and_does_not_outlive_its_episode(replayed):
    training, _, state, window, core = replayed
    unroll = jax.jit(training.learner.q.unroll)
    seen = frames.fetch(state.frames, window.observation)
    right, wrong = (
        unroll(state.parameters, seen, window.cue, each)[0] for each in (core, core * np.nan)
    )
    assert np.isnan(wrong[:2]).all()
    assert (wrong[2:] == right[2:]).all()


def test_a_priority_mixes_the_largest_error_with_the_mean(replayed):
    training, lesson, state, window, core = replayed
    marks, returns = jax.jit(lesson.marks)(
        state.parameters, state.parameters, window, core, state.frames
    )
    seen = frames.fetch(state.frames, window.observation)
    outputs = jax.jit(training.learner.q.unroll)(state.parameters, seen, window.cue, core)[0]
    taken = np.asarray(outputs)[np.arange(15), 0, window.action[:, 0], 0][5:]
    returns = np.asarray(returns).ravel()
    errors = np.abs(taken - np.sign(returns) * (np.sqrt(abs(returns) + 1) - 1) - 1e-3 * returns)
    assert marks.errors[0] == pytest.approx(0.9 * errors.max() + 0.1 * errors.mean(), rel=1e-4)


def test_each_copy_has_its_rung_of_the_ladder():
    plan = training_of(Recall, algo="r2d2", envs=8, warmup=0, **SMALL).plan(2000)
    assert plan.dice.explore.mean((0, 1)) == pytest.approx(0.4 ** np.arange(1, 9), abs=0.01)


def test_agent57_resumes_bit_for_bit_and_reports_its_bandit():
    settings = {"algo": "agent57", "steps": 6000, "checkpoint_every": 1000, **SMALL}
    qwell.train(JaxRecall, out="whole", **settings)
    crashed(JaxRecall, 4000, **settings)
    agent = qwell.resume("run", env=JaxRecall)
    same_runs("whole", "run")
    assert agent.history[-1].keys() >= {"intrinsic_reward", "member_mean", "member_favourite"}
    with open("run/report.html") as page:
        assert "Intrinsic reward" in page.read()
    found = exported(agent).run(None, {"observation": np.float32([[1, 0]])})
    np.testing.assert_allclose(found[0][0], agent.q_values([1, 0]), atol=1e-4)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"algo": "rainbow", "recurrent": True}, "no noisy"),
        ({"algo": "dqn", "burn_in": 5}, "needs recurrent"),
        ({"algo": "r2d2", "bandit": True}, "needs curiosity"),
        ({"algo": "r2d2", "rollout": 50}, "unlearnt"),
        ({"algo": "r2d2", "retrace": True}, "needs a λ"),
    ],
)
def test_what_makes_no_sense_is_refused(settings, cause):
    with pytest.raises(qwell.InputError, match=cause):
        qwell.train(Recall, **settings)


def test_predict_follows_an_agent_with_memory(agent):
    values = qwell.predict(Recall, agent, features="grid", bins=7, gamma=1.0, steps=4000)
    assert values([1, 0]) == pytest.approx(1, abs=0.15)
