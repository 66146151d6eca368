import jax
import numpy as np
import pytest
from algorithms.tiny import start, tiny
from algorithms.users_parts import Doubled

from qwell import parts
from qwell.q_functions.popart import PopArt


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


def test_a_users_head_is_not_rewritten_for_a_new_categorical_support():
    algorithm = tiny(network=parts.Network(head=Doubled()), values=parts.Categorical(5))
    assert PopArt(algorithm.q).outputs == []
