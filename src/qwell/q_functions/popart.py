"""Rewrites a network's weights for new units, so that its values stay as they were.

For mean values this is PopArt (van Hasselt et al. 2016).
"""

import math

import jax.numpy as jnp
import numpy as np

from qwell.parts.declaring import refusing_faults
from qwell.parts.flat import Flattening, arrays_of
from qwell.parts.heads import Custom, Dueling, Head
from qwell.parts.values import Categorical, Scalar, Units
from qwell.q_functions.neural import NetworkQ
from qwell.system import programs
from qwell.types import Array

NEW_ATOM_LOGIT = -4.0  # for each old atom's width that a new one lies beyond the old support
LOWEST_NEW_LOGIT = -10.0
MOST_OUTPUT_ARRAYS = 6


class PopArt:
    """`outputs` says where the weights lie that the outputs are proportional to, if any do.

    They are those of the first network alone, since intrinsic rewards are paid in the current unit.
    """

    def __init__(self, q: NetworkQ) -> None:
        self._values, network, span = q.values, q.flattening.template[0], q.flattening.span
        features = network.encoder.size(q.input_shapes)
        self._reward_inputs = []
        for core in (each.core for each in q.flattening.template):
            if core is not None and core.projection is not None:
                width = np.size(core.projection.bias)
                start = span(core.projection).start + (features + q.actions) * width
                self._reward_inputs.append(slice(start, start + width))
        if network.core is not None:
            features += network.core.size + len(q.betas)
        with refusing_faults(network.head):
            arrays = _output_arrays(network.head, features)
        self.outputs = [span(arrays)] if arrays else []
        # Equinox puts a layer's outputs on its first axis, and `parts.Linear` on its last.
        self._strides = [1, 1]  # between neighbouring atoms, in each of `outputs`
        if isinstance(network.head, Custom) and isinstance(q.values, Categorical):
            is_known = all(array.ndim and len(array) % q.values.atoms == 0 for array in arrays)
            self.outputs = list(map(span, arrays)) if is_known else []
            self._strides = [math.prod(array.shape[1:]) for array in arrays]
        self._bias = span(arrays[-1]) if arrays else None
        if arrays and network.sigmas and network.head.layers:
            self.outputs.append(span(network.sigmas[-1]))
        if arrays and network.coupling:
            self.outputs.append(span(network.coupling.output))

    def __call__(self, weights: Array, old: Units, new: Units, typical_value: Array) -> Array:
        for part in self._reward_inputs:
            weights = weights.at[part].set(weights[part] * (new.reward / old.reward))
        if isinstance(self._values, Categorical):
            return self._resampled(weights, old, new)
        # Rescaled outputs are not proportional to values, so a typical value is kept exact.
        scalar = self._values if isinstance(self._values, Scalar) else Scalar()
        value = jnp.maximum(typical_value, 1e-3 * old.value)
        ratio = scalar.output_for(value, new) / scalar.output_for(value, old)
        ratio = jnp.where(new.value == old.value, 1, ratio)
        for part in self.outputs:
            weights = weights.at[part].set(weights[part] * ratio)
        return weights

    def _resampled(self, weights: Array, old: Units, new: Units) -> Array:
        """Each new atom's logit is interpolated between those of the old atoms beside it."""
        count = self._values.atoms
        atoms = np.arange(count, dtype=np.float32)
        span = old.high - old.low
        position = (new.low - old.low) / span * atoms[-1] + (new.high - new.low) / span * atoms
        inside = jnp.clip(position, 0, atoms[-1])
        mixing = jnp.maximum(1 - jnp.abs(atoms[:, None] - inside), 0)
        for part, stride in zip(self.outputs, self._strides, strict=False):
            by_atom = weights[part].reshape(-1, count, stride).swapaxes(1, 2)
            weights = weights.at[part].set((by_atom @ mixing).swapaxes(1, 2).ravel())
        penalty = jnp.maximum(NEW_ATOM_LOGIT * jnp.abs(position - inside), LOWEST_NEW_LOGIT)
        bias = weights[self._bias].reshape(-1, count) + penalty
        return weights.at[self._bias].set(bias.ravel())


def _output_arrays(head: Head, features: int) -> list[Array]:
    """The last layer. In a user's head: the fewest last arrays whose doubling doubles outputs."""
    if type(head) in (Head, Dueling):
        return arrays_of(head.layers[-1])
    flattening, rng = Flattening(lambda _: head), np.random.default_rng(0)
    weights = rng.uniform(-0.5, 0.5, flattening.size).astype(np.float32)
    inputs: Array = rng.standard_normal((4, features), np.float32)
    call = programs.jit(lambda weights: flattening.module(weights)(inputs))
    outputs = np.asarray(call(weights))
    for count in range(1, MOST_OUTPUT_ARRAYS + 1):
        arrays, doubled = arrays_of(head)[-count:], weights.copy()
        doubled[flattening.span(arrays)] *= 2
        if outputs.any() and np.allclose(call(doubled), 2 * outputs, 1e-3, 0):
            return arrays
    return []
