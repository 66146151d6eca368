"""A ring of the latest steps, written a round at a time and read as windows."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from qwell.system import programs
from qwell.types import Array, Trajectory


class Ring(NamedTuple):
    steps: Trajectory  # [row, copy]; a slot is row * copies + copy
    head: Array  # the row written next
    filled: Array  # how many rows hold data

    @property
    def shape(self) -> tuple[int, int]:
        return self.steps.reward.shape[:2]


def empty_ring(example: Trajectory, rows: int) -> Ring:
    """`rows` must be a multiple of the example round's length, so that no write wraps."""
    steps = jax.tree.map(lambda x: np.zeros((rows, *x.shape[1:]), x.dtype), example)
    return Ring(steps, np.zeros((), np.int32), np.zeros((), np.int32))


def append(ring: Ring, steps: Trajectory) -> Ring:
    rows, written = ring.shape[0], len(steps.reward)
    stored = jax.tree.map(
        lambda old, new: jax.lax.dynamic_update_slice_in_dim(old, new, ring.head, 0),
        ring.steps,
        steps,
    )
    return Ring(stored, (ring.head + written) % rows, jnp.minimum(ring.filled + written, rows))


def uniform_slots(ring: Ring, draws: Array, length: int) -> Array:
    """Map random non-negative integers to slots where a whole window of `length` rows begins."""
    rows, copies = ring.shape
    starts = jnp.maximum(ring.filled - length + 1, 1) * copies
    oldest = (ring.head - ring.filled + rows) * copies
    return jax.lax.rem(oldest + jax.lax.rem(draws, starts), np.int32(rows * copies))


def read(steps: Trajectory, slots: Array, ahead: Array = 0) -> Trajectory:
    """The steps at `slots`, or those that the same copies took `ahead` rows later."""
    rows, copies = steps.reward.shape[:2]
    slots = jax.lax.rem(jnp.int32(slots + ahead * copies), jnp.int32(rows * copies))
    return jax.tree.map(
        lambda x: (
            x.reshape(-1, *x.shape[2:])
            .at[slots]
            .get(mode="promise_in_bounds", wrap_negative_indices=False)
        ),
        steps,
    )


def windows(steps: Trajectory, slots: Array, length: int) -> Trajectory:
    """[length, *slots.shape]. Fields that the caller never uses cost nothing once compiled."""
    return read(steps, slots, np.arange(length, dtype=np.int32).reshape(-1, *[1] * slots.ndim))


def _truncate_last(truncated: Array, head: Array) -> Array:
    return truncated.at[head - 1].set(True)


def interrupt(ring: Ring) -> Ring:
    """End every episode at the last row written, as a time limit would."""
    truncated = programs.shared(_truncate_last)(ring.steps.truncated, ring.head)
    return ring._replace(steps=ring.steps._replace(truncated=truncated))
