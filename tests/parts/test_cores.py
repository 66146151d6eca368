import jax
import numpy as np
import pytest

from qwell.parts import LSTM


@pytest.mark.usefixtures("full_precision")
def test_an_lstm_follows_its_equations_and_forgets_at_an_episodes_start():
    rng = np.random.default_rng(0)
    core, inputs = LSTM(3).build(2, rng), rng.normal(size=(4, 2))
    is_first, expected = np.bool_([0, 0, 1, 0]), []
    hidden, cell = start = rng.normal(size=(2, 3))
    for x, first in zip(inputs, is_first, strict=True):
        gates = x @ core.projection.weight + core.projection.bias
        gates = (gates + (hidden * ~first) @ core.recurrent_weight).reshape(4, 3)
        write, forget, _, output = 1 / (1 + np.exp(-gates))
        cell = forget * cell * ~first + write * np.tanh(gates[2])
        hidden = output * np.tanh(cell)
        expected.append(hidden)
    found, _ = jax.jit(lambda *x: core(*x))(inputs, start.reshape(1, 6), is_first[:, None])
    np.testing.assert_allclose(np.asarray(found)[:, 0], expected, atol=1e-5)
