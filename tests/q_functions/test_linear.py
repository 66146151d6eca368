import jax
import numpy as np

from qwell.q_functions.linear import table_of


def test_a_grid_takes_the_nearest_state_and_averages_two_tables():
    q, parameters = table_of([[0], [1], [2]], np.array([-1]), (3,), "grid")
    parameters["weights"] = np.concatenate([parameters["weights"], 3 * parameters["weights"]])
    assert jax.jit(q)(parameters, np.float32([[-9], [0], [9]])).tolist() == [[0], [2], [4]]
