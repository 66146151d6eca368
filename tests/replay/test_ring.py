import jax
import numpy as np

from qwell.replay import ring
from replay.rollouts import numbered


def filled(rows, rollouts, rollout, num_envs):
    stored = ring.empty_ring(numbered(0, rollout, num_envs), rows)
    for index in range(rollouts):
        stored = jax.jit(ring.append)(stored, numbered(index * rollout, rollout, num_envs))
    return stored


def test_a_ring_of_three_keeps_the_last_three_oldest_first():
    def rewards(stored):
        slots = ring.uniform_slots(stored, np.arange(3, dtype=np.int32), 1)
        return ring.read(stored.steps, slots).reward

    stored = filled(rows=3, rollouts=4, rollout=1, num_envs=1)
    assert jax.jit(rewards)(stored).tolist() == [100, 200, 300]


def test_an_interruption_ends_the_last_row_written():
    interrupted = jax.device_get(ring.interrupt(filled(rows=4, rollouts=2, rollout=2, num_envs=3)))
    assert interrupted.steps.truncated.all(1).tolist() == [False, False, False, True]
