import jax
import numpy as np

from qwell.q_functions.regressors import FAR, ForestQ, NeighboursQ


def test_a_tree_goes_right_above_its_threshold():
    parameters = {
        "roots": np.int32([[0]]),
        "column": np.int32([0, 0, 0]),
        "threshold": np.float32([5, 0, 0]),
        "children": np.int32([[1, 2], [1, 1], [2, 2]]),
        "value": np.float32([0, 10, 20]),
    }
    assert jax.jit(ForestQ(2))(parameters, np.float32([[5], [6]])).tolist() == [[10], [20]]


def test_neighbours_average_the_nearest_points():
    points, value = np.float32([[[0], [1], [5], [FAR]]]), np.float32([[2, 4, 100, 100]])
    parameters = {"centre": 0.0, "spread": 1.0, "points": points, "value": value}
    assert jax.jit(NeighboursQ(2))(parameters, np.float32([[0.2]])).tolist() == [[3]]
