"""The Huber loss, and the pair of functions that rescale values."""

import jax
import jax.numpy as jnp

from qwell.types import Array

RESCALING_SLOPE = 1e-3


def huber(error: Array, width: Array) -> Array:
    """½ error² within `width`, and a straight line beyond."""
    inner = jax.lax.stop_gradient(jnp.clip(error, -width, width))
    return inner * (error - 0.5 * inner)


def signed_hyperbolic(x: Array) -> Array:
    """h(x) = sign(x) (√(|x| + 1) − 1) + εx (Pohlen et al. 2018)."""
    return x / (jnp.sqrt(jnp.abs(x) + 1) + 1) + RESCALING_SLOPE * x


def signed_parabolic(y: Array) -> Array:
    """h⁻¹, in a form that subtracts no near-equal numbers."""
    slope = 1 + 2 * RESCALING_SLOPE
    excess = 2 * y / (slope + jnp.sqrt(slope**2 + 4 * RESCALING_SLOPE * jnp.abs(y)))
    return excess * (jnp.abs(excess) + 2)
