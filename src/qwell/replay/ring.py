"""A ring of the latest steps, written a rollout at a time and read as windows."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from qwell.system import programs
from qwell.types import Array, Trajectory


class Ring(NamedTuple):
    steps: Trajectory  # [row, env]; a slot is row * num_envs + env
    head: Array  # the row written next
    filled: Array  # how many rows hold data

    @property
    def shape(self) -> tuple[int, int]:
        return self.steps.reward.shape[:2]


def empty_ring(example: Trajectory, rows: int) -> Ring:
    """`rows` must be a multiple of the example rollout's length, so that no write wraps."""
    steps = jax.tree.map(lambda x: np.zeros((rows, *x.shape[1:]), x.dtype), example)
    return Ring(steps, np.zeros((), np.int32), np.zeros((), np.int32))


def rows_for(size: int, num_envs: int, rollout: int, window: int) -> int:
    """A whole number of rollouts, with room for one and for the window that ends in it."""
    least = 1 + math.ceil((window - 1) / rollout)
    return max(size // (num_envs * rollout), least) * rollout


def append(ring: Ring, steps: Trajectory) -> Ring:
    rows, written = ring.shape[0], len(steps.reward)
    stored = jax.tree.map(
        lambda old, new: jax.lax.dynamic_update_slice_in_dim(old, new, ring.head, 0),
        ring.steps,
        steps,
    )
    return Ring(stored, (ring.head + written) % rows, jnp.minimum(ring.filled + written, rows))


def slots_by_age(ring: Ring, ranks: Array) -> Array:
    """Rank 0 is the oldest slot."""
    rows, num_envs = ring.shape
    oldest = (ring.head - ring.filled + rows) * num_envs
    return jax.lax.rem(oldest + jnp.int32(ranks), np.int32(rows * num_envs))


def uniform_slots(ring: Ring, draws: Array, length: int) -> Array:
    """Map random non-negative integers to slots where a whole window of `length` rows begins."""
    starts = jnp.maximum(ring.filled - length + 1, 1) * ring.shape[1]
    return slots_by_age(ring, jax.lax.rem(draws, starts))


def read(steps: Trajectory, slots: Array, ahead: Array = 0) -> Trajectory:
    """The steps at `slots`, or those that the same environments took `ahead` rows later."""
    rows, num_envs = steps.reward.shape[:2]
    slots = jax.lax.rem(jnp.int32(slots + ahead * num_envs), jnp.int32(rows * num_envs))
    indices = slots[..., None]

    def gather(column: Array) -> Array:
        # As `column[slots]`, which takes several times as long to trace.
        column = jax.lax.reshape(column, (rows * num_envs, *column.shape[2:]))
        offsets = tuple(range(slots.ndim, slots.ndim + column.ndim - 1))
        axes = jax.lax.GatherDimensionNumbers(offsets, (0,), (0,))
        sizes = (1, *column.shape[1:])
        return jax.lax.gather(column, indices, axes, sizes, mode="promise_in_bounds")

    return jax.tree.map(gather, steps)


def windows(steps: Trajectory, slots: Array, length: int) -> Trajectory:
    """[length, *slots.shape]. Fields that the caller never uses cost nothing once compiled."""
    return read(steps, slots, np.arange(length, dtype=np.int32).reshape(-1, *[1] * slots.ndim))


def _end_at(is_last: Array, head: Array) -> Array:
    return is_last.at[head - 1].set(True)


def interrupt(ring: Ring) -> Ring:
    """End every episode at the last row written, as a time limit would."""
    is_last = programs.shared(_end_at)(ring.steps.is_last, ring.head)
    return ring._replace(steps=ring.steps._replace(is_last=is_last))
