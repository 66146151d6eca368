import jax
import pytest

from algorithms.tiny import start, tiny
from qwell.algorithms.normalization import Normalizer
from qwell.q_functions.scaling import LARGEST_OUTPUT


@pytest.mark.parametrize(("is_on", "unit"), [(True, 7.5 / LARGEST_OUTPUT), (False, 1)])
def test_the_unit_follows_the_largest_discounted_return(is_on, unit):
    algorithm = tiny()
    steps = algorithm.example_rollout()
    steps = steps._replace(reward=steps.reward + 4, discount=steps.discount + 1)
    update = jax.jit(Normalizer(algorithm.q, is_on=is_on).update)
    units = update(start(algorithm)[0], steps, 0.5, 1.0).parameters["units"]
    assert units.tolist()[:2] == pytest.approx([unit, 4], rel=1e-5)
