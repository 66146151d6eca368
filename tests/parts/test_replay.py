from functools import partial

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from replay.rollouts import numbered

from qwell.parts import Buffer, LatestRollout, Prioritized, Uniform
from qwell.replay import ring
from qwell.types import Timeline

AT_THE_END = Timeline(*np.ones((4, 1, 1)), np.ones(1), 0, 0, 0, has_budget=True)


@partial(jax.jit, static_argnums=(0, 1))
def add(replay, window, state, stored, steps):
    return replay.add(state, Buffer(stored, window), len(steps.reward)), ring.append(stored, steps)


@partial(jax.jit, static_argnums=(0, 1))
def sample(replay, window, state, stored, draws):
    slots, weights = replay.sample(state, Buffer(stored, window), draws)
    return slots, weights, ring.windows(stored.steps, slots, window).reward


def filled(replay, rows, window, rollouts, num_envs):
    stored = ring.empty_ring(numbered(0, 2, num_envs), rows)
    state = replay.init(Buffer(stored, window))
    for index in range(rollouts):
        state, stored = add(replay, window, state, stored, numbered(2 * index, 2, num_envs))
    return state, stored


@pytest.mark.parametrize("replay", [Uniform(), Prioritized()])
@given(rollouts=st.integers(2, 13))
def test_every_whole_window_is_sampled_and_none_crosses_the_write_head(replay, rollouts):
    draws = replay.draw(np.random.default_rng(rollouts), (1, 1, 1000), AT_THE_END)
    draws = jax.tree.map(lambda x: x[0], draws)
    state, stored = filled(replay, rows=8, window=3, rollouts=rollouts, num_envs=3)
    rewards = np.asarray(sample(replay, 3, state, stored, draws)[2])[:, 0]
    assert (np.diff(rewards, axis=0) == 100).all()
    steps = range(max(2 * rollouts - 8, 0), 2 * rollouts - 2)
    assert set(rewards[0]) == {100 * step + env for step in steps for env in range(3)}


def test_a_buffer_ranks_its_slots_from_the_oldest_to_the_newest_whole_window():
    def oldest_and_newest(stored):
        buffer = Buffer(stored, 3)
        return buffer.read(buffer.slots(np.int32([0, 1]) * (buffer.available - 1))).reward

    _, stored = filled(Uniform(), rows=8, window=3, rollouts=5, num_envs=3)
    assert jax.jit(oldest_and_newest)(stored).tolist() == [200, 702]


def test_without_replay_each_pass_visits_every_step_once():
    draws = LatestRollout(slots=12).draw(np.random.default_rng(0), (1, 8, 3), AT_THE_END)
    first, second = draws.reshape(2, 12)
    assert sorted(first) == sorted(second) == list(range(12))
    assert first.tolist() != second.tolist()


def test_importance_weights_undo_the_priorities():
    replay = Prioritized(exponent=1.0)
    state, stored = filled(replay, rows=2, window=1, rollouts=1, num_envs=1)
    state = jax.jit(replay.update)(state, np.arange(2), np.float32([1, 4]))
    for beta, expected in ((1.0, [1, 0.25]), (0.5, [1, 0.5])):
        slots, weights, _ = sample(replay, 1, state, stored, (np.float32([0.1, 0.9]), beta))
        assert slots.tolist() == [0, 1]
        assert weights.tolist() == pytest.approx(expected, rel=1e-3)
