import jax
import numpy as np
import pytest

from qwell.parts.layers import Linear, NoisyLinear, activate


def test_a_noisy_layer_adds_factorised_noise_to_its_weights_and_bias():
    ones = Linear(np.ones((2, 1)), np.ones(1))
    layer = NoisyLinear(ones, ones, np.float32([1, -2]), np.float32([3]))
    found = jax.jit(lambda x: layer(x))(np.float32([[1, 10]]))
    assert found.item() == (1 + 3) + 10 * (1 - 6) + (1 + 3)


def test_layer_norm_divides_by_the_root_mean_square():
    found = jax.jit(lambda x: activate(x, layer_norm=True))(np.float32([7, -1]))
    assert found.tolist() == pytest.approx([1.4, 0])
