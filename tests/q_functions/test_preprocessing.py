import jax
import numpy as np

from qwell.q_functions.preprocessing import Preprocessor


def test_numbers_are_standardised_categories_one_hot_and_a_first_frame_fills_the_stack():
    preprocessor = Preprocessor((0, 2), (), stack=2)
    parameters = {"centre": np.float32([1, 1]), "spread": np.float32([2, 2])}

    def inputs(earlier, row, is_first):
        return preprocessor.encode(parameters, preprocessor.push(earlier, row, is_first)[0]).vector

    found = jax.jit(inputs)(np.float32([[3, 0]] * 2), np.float32([[5, 1]] * 2), np.bool_([0, 1]))
    assert found.tolist() == [[1, 1, 0, 2, 0, 1], [2, 0, 1, 2, 0, 1]]
