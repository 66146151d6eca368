"""The three ways to choose what to learn from: uniformly, by priority, or the latest round."""

from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import jax.numpy as jnp
import numpy as np

from qwell.replay import priorities, ring
from qwell.types import Array, Trajectory

SMALLEST_ERROR = 1e-4  # keeps every written slot within reach


class Memory(NamedTuple):
    ring: ring.Ring
    tree: priorities.Tree = ()
    top_priority: Any = None


@dataclass(frozen=True)
class Uniform:
    rows: int
    window: int  # the rows that a sample needs, from its slot on

    def empty(self, example: Trajectory) -> Memory:
        return Memory(ring.empty_ring(example, self.rows))

    def draws(self, rng: np.random.Generator, rounds: int, updates: int, batch: int) -> Array:
        return rng.integers(2**31, size=(rounds, updates, batch), dtype=np.int32)

    def add(self, memory: Memory, steps: Trajectory) -> Memory:
        return Memory(ring.append(memory.ring, steps))

    def sample(self, memory: Memory, draws: Array, importance: Array) -> tuple[Array, Array]:
        """Slots and their weights in the loss, each shaped like `draws`."""
        return ring.uniform_slots(memory.ring, draws, self.window), jnp.ones(
            draws.shape, jnp.float32
        )


@dataclass(frozen=True)
class Latest:
    """No replay: shuffled passes over the round just played."""

    rows: int
    copies: int

    def empty(self, example: Trajectory) -> Memory:
        return Memory(ring.empty_ring(example, self.rows))

    def draws(self, rng: np.random.Generator, rounds: int, updates: int, batch: int) -> Array:
        size = self.rows * self.copies
        passes = np.tile(np.arange(size, dtype=np.int32), (rounds, -(-updates * batch // size), 1))
        order = rng.permuted(passes, axis=-1, out=passes).reshape(rounds, -1)
        return order[:, : updates * batch].reshape(rounds, updates, batch)

    def add(self, memory: Memory, steps: Trajectory) -> Memory:
        return Memory(ring.interrupt(memory.ring._replace(steps=steps)))

    def sample(self, memory: Memory, draws: Array, importance: Array) -> tuple[Array, Array]:
        return draws, jnp.ones(draws.shape, jnp.float32)


@dataclass(frozen=True)
class Prioritized:
    rows: int
    window: int
    exponent: float  # α

    def empty(self, example: Trajectory) -> Memory:
        tree = priorities.empty_tree(self.rows * example.reward.shape[1])
        return Memory(ring.empty_ring(example, self.rows), tree, np.ones((), np.float32))

    def draws(self, rng: np.random.Generator, rounds: int, updates: int, batch: int) -> Array:
        """One draw from each of `batch` equal shares of the total priority."""
        within = rng.random((rounds, updates, batch), np.float32)
        return (np.arange(batch, dtype=np.float32) + within) / batch

    def add(self, memory: Memory, steps: Trajectory) -> Memory:
        """Rows enter at the top priority once their window is whole, and wait at zero till then."""
        written, copies = steps.reward.shape[:2]
        offset = np.arange(1 - self.window, written)
        whole = (offset <= written - self.window) & (memory.ring.filled + offset >= 0)
        slots = ((memory.ring.head + offset) % self.rows)[:, None] * copies + np.arange(copies)
        entering = jnp.repeat(whole * memory.top_priority, copies)
        tree = priorities.assign(memory.tree, slots.ravel(), entering)
        return Memory(ring.append(memory.ring, steps), tree, memory.top_priority)

    def sample(self, memory: Memory, draws: Array, importance: Array) -> tuple[Array, Array]:
        """Weights are (N · P)^−β, over the largest in the batch."""
        slots, priority = priorities.draw(memory.tree, draws)
        return slots, (priority.min(-1, keepdims=True) / priority) ** importance

    def reprioritize(self, memory: Memory, slots: Array, errors: Array) -> Memory:
        priority = (errors + SMALLEST_ERROR) ** self.exponent
        tree = priorities.assign(memory.tree, slots.ravel(), priority.ravel())
        return Memory(memory.ring, tree, jnp.maximum(memory.top_priority, priority.max()))


Sampler: TypeAlias = Uniform | Latest | Prioritized
