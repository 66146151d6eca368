import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from probes import trajectory
from qwell.replay.samplers import Latest, Prioritized, Uniform

from qwell.replay import priorities, ring


def fill(sampler, rounds, ticks=2, copies=3):
    """Each reward is 100 × its tick + its copy."""
    add, memory = jax.jit(type(sampler).add, static_argnums=0), None
    for first in range(0, rounds * ticks, ticks):
        steps = trajectory(100 * np.arange(first, first + ticks))
        steps = jax.tree.map(lambda x: np.repeat(x, copies, 1), steps)
        steps = steps._replace(reward=steps.reward + np.arange(copies, dtype=np.float32))
        memory = add(sampler, memory or sampler.empty(steps), steps)
    return memory


def test_a_ring_of_three_keeps_the_last_three_oldest_first():
    memory = fill(Uniform(3, 1), rounds=4, ticks=1, copies=1)
    slots = ring.uniform_slots(memory.ring, np.arange(3, dtype=np.int32), 1)
    assert ring.read(memory.ring.steps, slots).reward.tolist() == [100, 200, 300]


@pytest.mark.parametrize("sampler", [Uniform(8, 3), Prioritized(8, 3, 0.5)])
@given(rounds=st.integers(2, 13))
def test_every_whole_window_is_sampled_and_none_crosses_the_write_head(sampler, rounds):
    memory = fill(sampler, rounds)
    draws = sampler.draws(np.random.default_rng(rounds), 1, 1, 1000)[0, 0]
    slots, _ = sampler.sample(memory, draws, 1.0)
    rewards = np.asarray(ring.windows(memory.ring.steps, slots, 3).reward)
    assert (np.diff(rewards, axis=0) == 100).all()
    ticks = range(max(2 * rounds - 8, 0), 2 * rounds - 2)
    assert set(rewards[0]) == {100 * tick + copy for tick in ticks for copy in range(3)}


def test_an_interruption_ends_the_last_row_written():
    interrupted = ring.interrupt(fill(Uniform(4, 1), rounds=2).ring)
    assert np.asarray(interrupted.steps.truncated).all(1).tolist() == [False, False, False, True]


def test_without_replay_each_pass_visits_every_step_once():
    draws = Latest(4, 3).draws(np.random.default_rng(0), rounds=1, updates=8, batch=3)
    first, second = draws.reshape(2, 12)
    assert sorted(first) == sorted(second) == list(range(12))
    assert first.tolist() != second.tolist()


@given(st.dictionaries(st.integers(0, 299), st.floats(1e-3, 1e3), min_size=1, max_size=20))
def test_the_tree_draws_what_a_cumulative_sum_would(written):
    flat = np.zeros(300, np.float32)
    flat[list(written)] = list(written.values())
    tree = jax.jit(priorities.assign)(priorities.empty_tree(300), np.arange(300), flat)
    uniforms = np.float32([0, *np.random.default_rng(0).random(200), 1])
    slots, found = map(np.asarray, jax.jit(priorities.draw)(tree, uniforms))
    assert (found == flat[slots]).all()
    assert (found > 0).all()
    expected = np.searchsorted(flat.cumsum(dtype=float), uniforms * flat.sum(), "right")
    assert (slots == expected)[:-1].mean() > 0.99


def test_ten_million_priority_updates_leave_no_drift():
    rng, written = np.random.default_rng(0), 1000
    tree, assign = priorities.empty_tree(5000), jax.jit(priorities.assign)
    for _ in range(100):
        tree = assign(tree, rng.integers(written, size=10**5), 10 ** rng.uniform(-4, 4, 10**5))
    final = np.repeat(np.float32([1, 2, 3, 4]), written // 4) * 1e-4
    slots, _ = jax.jit(priorities.draw)(assign(tree, np.arange(written), final), rng.random(10**5))
    assert slots.max() < written
    assert np.bincount(slots // 250) / 10**5 == pytest.approx([0.1, 0.2, 0.3, 0.4], abs=0.005)


def test_importance_weights_undo_the_priorities():
    sampler = Prioritized(2, 1, 1.0)
    memory = sampler.reprioritize(fill(sampler, 1, copies=1), np.arange(2), np.float32([1, 4]))
    for importance, expected in ((1.0, [1, 0.25]), (0.5, [1, 0.5])):
        slots, weights = sampler.sample(memory, np.float32([0.1, 0.9]), importance)
        assert slots.tolist() == [0, 1]
        assert weights.tolist() == pytest.approx(expected, rel=1e-3)
