"""How `QLearning` explores an action that has several parts."""

import jax.numpy as jnp

from qwell.maths.action_parts import ActionParts, more_uniforms
from qwell.q_functions.factored import FREE
from qwell.types import Array, ExplorationNoise


def random_levels(parts: ActionParts, mask: Array | None, noise: ExplorationNoise) -> Array:
    """[env, part]. An exploring step changes from one part to all, each doubling about as often.

    Changing few shows what each part is worth, and changing many finds what pays only together.
    """
    count = len(parts.sizes)
    uniforms = more_uniforms(noise.uniform, 2 * count + 1)
    picks, order, size = jnp.split(uniforms, [count, 2 * count], -1)
    is_changed = (order < (1.5 * count) ** size / count) | (order == order.min(-1, keepdims=True))
    if mask is None:
        levels = (picks * jnp.array(parts.sizes, jnp.float32)).astype(jnp.int32)
    else:
        levels = parts.any_of_each(mask, picks)
    return jnp.where(is_changed & (noise.explore[:, None] > 0), levels, FREE)
