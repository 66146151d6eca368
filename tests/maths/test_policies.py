import jax
import numpy as np
import pytest

from qwell.maths import policies
from qwell.types import ExplorationNoise


@pytest.mark.parametrize(
    ("values", "explore", "shares"),
    [
        ([0, 0, 0, 0], 0, [1 / 3, 0, 1 / 3, 1 / 3]),
        ([1, 9, 2, 2], 0, [0, 0, 0.5, 0.5]),
        ([1, 9, 2, 3], 1, [1 / 3, 0, 1 / 3, 1 / 3]),
    ],
)
def test_ties_and_random_actions_fall_evenly_on_legal_actions(values, explore, shares):
    picks = np.append(np.arange(0.5, 599) / 600, np.nextafter(np.float32(1), 0)).astype(np.float32)
    noise = ExplorationNoise(np.full(600, explore), picks)
    actions = jax.jit(policies.sample_epsilon_greedy)(
        np.tile(np.float32(values), (600, 1)), np.bool_([1, 0, 1, 1]), noise
    )
    assert np.bincount(actions, minlength=4) / 600 == pytest.approx(shares)
