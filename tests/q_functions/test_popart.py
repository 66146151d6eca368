import equinox as eqx
import jax
import numpy as np
import pytest
from algorithms.tiny import start, tiny
from algorithms.users_parts import Doubled

from qwell import parts
from qwell.q_functions.popart import PopArt


def one_layer(inputs, outputs, key):
    return eqx.nn.Linear(inputs, outputs, key=key)


@pytest.mark.parametrize("head", [parts.Dueling(), Doubled((3,))])
@pytest.mark.usefixtures("full_precision")
def test_values_survive_a_change_of_unit(head):
    algorithm = tiny(network=parts.Network(parts.MLP((4,)), head=head), values=parts.Quantile(2))
    q, popart, rows = algorithm.q, PopArt(algorithm.q), np.float32([[0.5], [-2]])

    def before_and_after(old):
        units = old["units"] * 5
        weights = popart(old["weights"], parts.Units(*old["units"]), parts.Units(*units), 1.0)
        return q(old, rows), q(old | {"weights": weights, "units": units}, rows)

    np.testing.assert_allclose(*jax.jit(before_and_after)(start(algorithm)[0].parameters), 1e-4)


@pytest.mark.parametrize("head", [parts.Head(), parts.Custom(make=one_layer)])
@pytest.mark.usefixtures("full_precision")
def test_logits_keep_their_returns_when_a_categorical_support_moves(head):
    algorithm = tiny(network=parts.Network(parts.MLP((4,)), head=head), values=parts.Categorical(5))
    q, popart, rows = algorithm.q, PopArt(algorithm.q), np.float32([[0.5], [-2]])

    def before_and_after(old):
        weights = popart(old["weights"], parts.Units(1, 1, 0, 4), parts.Units(1, 1, 1, 5), 1.0)
        return q.outputs(old, rows)[0], q.outputs(old | {"weights": weights}, rows)[0]

    before, after = jax.device_get(jax.jit(before_and_after)(start(algorithm)[0].parameters))
    np.testing.assert_allclose(after[..., :-1], before[..., 1:], atol=1e-5)
