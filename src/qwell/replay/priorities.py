"""A sum tree for drawing slots in proportion to their priorities (Schaul et al. 2016).

A node's 16 children fill one cache line, so a million slots take five reads. Sums are recomputed
from the children rather than adjusted, so float32 error never builds up.
"""

import jax
import jax.numpy as jnp
import numpy as np

from qwell.types import Array

BRANCHES = 16

# From the root's children down to the slots, each level [node, child].
type Tree = tuple[Array, ...]

_SUM_OF_EARLIER = np.triu(np.ones((BRANCHES, BRANCHES), np.float32), 1)


def empty_tree(slots: int) -> Tree:
    nodes = -(-slots // BRANCHES)
    level = np.zeros((nodes, BRANCHES), np.float32)
    return (level,) if nodes == 1 else (*empty_tree(nodes), level)


def assign(tree: Tree, slots: Array, priorities: Array) -> Tree:
    slots, priorities, levels = jnp.int32(slots), jnp.float32(priorities), []
    for level in reversed(tree):
        parents = slots // BRANCHES
        level = jnp.asarray(level).at[parents, slots % BRANCHES].set(priorities)
        slots, priorities = parents, level[parents].sum(-1)
        levels.append(level)
    return tuple(reversed(levels))


def draw(tree: Tree, uniforms: Array) -> tuple[Array, Array]:
    """The slots at the given shares of the total priority, and their priorities."""
    remaining = uniforms * tree[0].sum()
    node = jnp.zeros(uniforms.shape, jnp.int32)
    branch = jnp.arange(BRANCHES, dtype=jnp.int32)
    for level in tree:
        children = jnp.asarray(level)[node]
        earlier = jnp.dot(children, _SUM_OF_EARLIER, precision=jax.lax.Precision.HIGHEST)
        # The last child that has weight and begins in time: rounding never reaches an empty one.
        reached = (children > 0) & (earlier <= remaining[..., None])
        child = jnp.where(reached, branch, 0).max(-1)
        chosen = branch == child[..., None]
        remaining -= jnp.where(chosen, earlier, 0).sum(-1)
        node = node * BRANCHES + child
    return node, jnp.where(chosen, children, 0).sum(-1)
