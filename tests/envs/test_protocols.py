"""One task, written in every protocol, must leave the same transitions in replay."""

import collections
import types

import dm_env
import jax.numpy as jnp
import numpy as np
import pytest
from dm_env import specs
from gymnasium import spaces
from gymnasium.experimental.functional import FuncEnv
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from probes import one_rollout, stored, training_of

import qwell
from envs.environments import SPACE, Copying, Modern
from qwell.envs.task import Task
from qwell.evaluation.collect import random_play


class OldGym:
    """Its observation is a pair, which must not be mistaken for (observation, info)."""

    observation_space = spaces.Tuple([spaces.Box(0, 9, ()), spaces.Box(0, 9, ())])
    action_space = spaces.Discrete(2)

    def reset(self):
        self.inner = Modern()
        return tuple(self.inner.reset()[0])

    def step(self, action):
        state, reward, terminated, truncated, _ = self.inner.step(action)
        return tuple(state), reward, terminated or truncated, {"TimeLimit.truncated": truncated}


class DmEnv(dm_env.Environment):
    def observation_spec(self):
        return {"b": specs.Array((), np.float32), "a": specs.BoundedArray((), float, 0, 9)}

    def action_spec(self):
        return specs.DiscreteArray(2)

    def reset(self):
        self.inner = Modern()
        return dm_env.restart(dict(zip("ab", self.inner.reset()[0], strict=True)))

    def step(self, action):
        self.action_spec().validate(action)
        state, reward, terminated, truncated, _ = self.inner.step(action)
        make = (
            dm_env.termination
            if terminated
            else dm_env.truncation
            if truncated
            else dm_env.transition
        )
        return make(reward, dict(zip("ab", state, strict=True)))


TimeStep = collections.namedtuple("TimeStep", "step_type reward discount observation")


class TfAgents:
    """Plain objects with TF-Agents' attributes; its actions count from 5."""

    def observation_spec(self):
        return types.SimpleNamespace(shape=(1, 2), dtype=np.float32, minimum=0, maximum=9)

    def action_spec(self):
        return types.SimpleNamespace(shape=(1,), dtype=np.int32, minimum=5, maximum=6)

    def reset(self):
        self.inner = Modern()
        return TimeStep(np.array(0), np.array(0.0), np.array(1.0), self.inner.reset()[0][None])

    def step(self, action):
        state, reward, terminated, truncated, _ = self.inner.step(action[0] - 5)
        kind = np.array(2 if terminated or truncated else 1)
        return TimeStep(kind, np.array(reward), np.array(1.0 - terminated), state[None])


class Functional(FuncEnv):
    observation_space, action_space = SPACE, spaces.Discrete(2)

    def initial(self, rng, params=None):
        return jnp.zeros(2)

    def transition(self, state, action, rng, params=None):
        return state + jnp.array([1, action])

    def observation(self, state, rng, params=None):
        return state

    def reward(self, state, action, next_state, rng, params=None):
        return 1

    def terminal(self, state, rng, params=None):
        return (state[0] == 3) & (state[1] % 2 == 0)


def in_gymnax():
    base = pytest.importorskip("gymnax.environments.environment")
    from flax import struct
    from gymnax.environments import spaces as gymnax_spaces

    @struct.dataclass
    class State(base.EnvState):
        total: int

    class Counting(base.Environment):
        default_params = base.EnvParams(max_steps_in_episode=3)

        def reset_env(self, key, params):
            return jnp.zeros(2), State(0, 0)

        def step_env(self, key, state, action, params):
            state = State(state.time + 1, state.total + action)
            ends = (state.time == 3) & (state.total % 2 == 0)
            return jnp.array([state.time, state.total], float), state, 1.0, ends, {}

        def observation_space(self, params):
            return gymnax_spaces.Box(0, 9, (2,))

        def action_space(self, params):
            return gymnax_spaces.Discrete(2)

    return Counting()


def vector(mode):
    return SyncVectorEnv([Copying] * 2, autoreset_mode=mode)


def transitions(env, **settings):
    training = training_of(env, algo="dqn", hidden=[4], rollout=60, **settings)
    row = one_rollout(training)
    steps = stored(training)
    columns = (
        steps.observation,
        steps.action,
        steps.reward,
        steps.terminated,
        steps.truncated & (steps.terminated == 0),
        steps.next_observation,
    )
    return np.column_stack(columns), row


@pytest.mark.parametrize(
    ("env", "settings"),
    [
        (Modern, {"envs": 2}),
        (OldGym, {"envs": 2}),
        (DmEnv, {"envs": 2}),
        (TfAgents, {"envs": 2}),
        (Functional, {"envs": 2, "max_episode_steps": 3}),
        (in_gymnax, {"envs": 2}),
        (Modern, {"envs": 2, "workers": 2}),
        *((lambda mode=mode: vector(mode), {}) for mode in AutoresetMode),
    ],
)
def test_every_protocol_stores_the_same_transitions(env, settings):
    rows, logged = transitions(env, **settings)
    assert len(rows) >= 45
    assert set(rows[:, 2]) == {0, 1}
    model, expected = Modern(), []
    for index, action in enumerate(rows[:, 2]):
        before = (model.state if index % 3 else model.reset()[0]).tolist()
        after, *outcome, _ = model.step(action)
        expected.append([*before, action, *outcome, *after])
    np.testing.assert_array_equal(rows, expected)
    assert logged["return"] == 3
    assert (
        qwell.evaluate(
            lambda seen: 5 if env is TfAgents else 0,
            env,
            5,
            max_episode_steps=settings.get("max_episode_steps"),
        ).returns.tolist()
        == [3] * 5
    )


def test_a_discount_in_mid_episode_counts():
    class Fading(DmEnv):
        def step(self, action):
            return dm_env.transition(1.0, {"a": 0, "b": 0}, discount=0.5)

    agent = qwell.train(Fading, gamma=1.0, steps=10_000, max_episode_steps=20)
    assert agent.q_values({"a": 0, "b": 0}) == pytest.approx([2, 2], abs=0.05)


def test_a_discount_of_zero_in_mid_episode_ends_the_return_but_not_the_episode():
    class Lives(DmEnv):
        def step(self, action):
            return dm_env.transition(1.0, {"a": 0, "b": 0}, discount=0.0)

    with Task(Lives, max_episode_steps=3) as task:
        steps = random_play(task, task.first_env(), 3, seed=0)
    assert (steps.discount.tolist(), steps.is_last.tolist()) == ([0, 0, 0], [False, False, True])


def test_a_discount_above_one_is_refused():
    class Growing(DmEnv):
        def step(self, action):
            return dm_env.transition(1.0, {"a": 0, "b": 0}, discount=1.5)

    with pytest.raises(qwell.InputError, match=r"discount is 1\.5"):
        qwell.evaluate(lambda _: 0, Growing, 1)
