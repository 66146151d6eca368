import numpy as np
import pytest
from gymnasium import spaces

import qwell
from qwell.envs.layout.featured import Featured, observations_of

SHIFTED = spaces.Discrete(3, start=5)


def test_rows_hold_the_features_of_one_observation_or_of_a_batch():
    featured = observations_of(SHIFTED, lambda state: [state, state**2])
    rows = np.empty((3, featured.width))
    featured.write(np.array([5, 7]), rows[:2])
    featured.write(6, rows[2])
    assert rows.tolist() == [[5, 25], [7, 49], [6, 36]]
    assert featured.space == SHIFTED


def test_features_must_be_numbers():
    with pytest.raises(qwell.InputError, match="vector of numbers"):
        Featured(SHIFTED, lambda state: "high")
