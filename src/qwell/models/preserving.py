"""Rewrites a network's weights for new units, so that its values stay as they were.

For mean values this is PopArt (van Hasselt et al. 2016).
"""

import jax.numpy as jnp
import numpy as np

from qwell.maths.values import Categorical, Scalar, Units
from qwell.models.network import NetworkQ
from qwell.types import Array

NEW_ATOM_LOGIT = -4.0  # for each old atom's width that a new one lies beyond the old support
LOWEST_NEW_LOGIT = -10.0


def preserved(q: NetworkQ, weights: Array, old: Units, new: Units, typical_value: Array) -> Array:
    if isinstance(q.reading, Categorical):
        return _resampled(q, q.reading, weights, old, new)
    # With `rescale_values`, outputs are not proportional to values, so a typical one is kept exact.
    kind, value = Scalar(rescaled=q.rescaled), jnp.maximum(typical_value, 1e-3 * old.value)
    ratio = kind.output_for(value, new) / kind.output_for(value, old)
    ratio = jnp.where(new.value == old.value, 1, ratio)
    for part in q.output_weights:
        weights = weights.at[part].set(weights[part] * ratio)
    for part in q.reward_weights:
        weights = weights.at[part].set(weights[part] * (new.reward / old.reward))
    return weights


def _resampled(q: NetworkQ, kind: Categorical, weights: Array, old: Units, new: Units) -> Array:
    """Each new atom's logit is interpolated between those of the old atoms beside it."""
    atoms = np.arange(kind.atoms, dtype=np.float32)
    span = old.high - old.low
    position = (new.low - old.low) / span * atoms[-1] + (new.high - new.low) / span * atoms
    inside = jnp.clip(position, 0, atoms[-1])
    mixing = jnp.maximum(1 - jnp.abs(atoms[:, None] - inside), 0)
    for part in q.output_weights:
        weights = weights.at[part].set((weights[part].reshape(-1, kind.atoms) @ mixing).ravel())
    penalty = jnp.maximum(NEW_ATOM_LOGIT * jnp.abs(position - inside), LOWEST_NEW_LOGIT)
    bias = q.output_bias
    return weights.at[bias].set((weights[bias].reshape(-1, kind.atoms) + penalty).ravel())
