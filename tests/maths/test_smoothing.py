import numpy as np
import pytest

from qwell.maths.action_parts import ActionParts
from qwell.maths.smoothing import smoothed


@pytest.mark.parametrize("size", [5, 17, 200])
def test_levels_share_with_their_neighbours_and_any_shape_can_still_be_held(size):
    matrix = smoothed(ActionParts((size, 4), (True, False)), np.eye(size + 4, dtype=np.float32))
    assert matrix.sum(0) == pytest.approx(1, abs=1e-5)
    assert matrix[0, 0] > matrix[0, 1] > matrix[0, size - 1] >= 0
    assert np.linalg.matrix_rank(matrix) == size + 4
    assert np.array_equal(matrix[size:], np.eye(size + 4)[size:])
