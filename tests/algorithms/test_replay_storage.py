from functools import partial

import jax
import numpy as np
import pytest
from gymnasium import spaces
from probes import Scripted, one_rollout, stored, training_of

from algorithms.tiny import tiny
from qwell import parts
from qwell.replay import frames


@pytest.mark.parametrize("length", [1, 4])
def test_replayed_stacks_equal_those_acted_on_in_training(length):
    def script(age, action):
        return np.full((9, 9, 1), age + 1, np.uint8), 0, False, age == length, {}

    env = partial(Scripted, script, spaces.Box(0, 255, (9, 9, 1), np.uint8))
    training = training_of(env, algo="dqn", frame_stack=3, envs=2, rollout=5, replay_size=1000)
    one_rollout(training), one_rollout(training)
    steps, store = stored(training), jax.device_get(training.state.learner.frames)
    assert store.parts[0].dtype == np.uint8
    ages = np.arange(10)[:, None] % length
    for stacks, ahead in ((steps.observation, 0), (steps.next_observation, 1)):
        expected = np.maximum(ages + ahead + [-2, -1, 0], 0) + 1
        found = np.asarray(jax.jit(frames.fetch)(store, stacks)[0])
        np.testing.assert_array_equal(found[..., 0], expected)
    assert frames.usable(store, steps).all()
    assert not frames.usable(store._replace(written=store.written + 10**6), steps).any()


@pytest.mark.parametrize("core", [None, parts.LSTM(2)])
def test_without_replay_a_bonus_learns_from_every_step_of_the_rollout(core):
    algorithm = tiny(core=core, bonus=parts.RND(), replay=parts.LatestRollout())
    rewards = np.arange(4, dtype=np.float32)
    steps = algorithm.example_rollout()
    steps = steps._replace(reward=rewards[:, None], intrinsic_reward=steps.reward)

    def drawn(state):
        replay = algorithm.storage.add(state, steps).replay
        return algorithm.storage.uniform_steps(replay, np.arange(4, dtype=np.int32)).reward

    state = algorithm.init(np.random.default_rng(0)).learner
    assert sorted(jax.jit(drawn)(state).tolist()) == rewards.tolist()
