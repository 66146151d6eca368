import jax
import numpy as np
import pytest

from qwell.parts.flat import LONG_VECTOR, Flattening
from qwell.parts.layers import linear_layers


@pytest.mark.parametrize("inputs", [3, LONG_VECTOR])
def test_a_layers_gradient_lands_in_its_span(inputs):
    flattening = Flattening(lambda rng: linear_layers((inputs, 2, 1), rng))
    weights = flattening.random(np.random.default_rng(0))
    gradient = jax.jit(jax.grad(lambda flat: flattening.module(flat)[1].weight.sum()))(weights)
    span = flattening.span(flattening.template[1].weight)
    assert np.flatnonzero(gradient).tolist() == [span.start, span.stop - 1]
    assert (span.start, flattening.size) == (2 * inputs + 2, 2 * inputs + 5)
