import numpy as np

from qwell.q_functions.greedy import BLOCK, in_blocks, values_program
from qwell.q_functions.linear import table_of


def test_any_number_of_rows_are_valued_with_illegal_actions_ruled_out():
    q, parameters = table_of([[1, 2], [3, 4]], np.zeros(1), (2,))
    views = np.float32([[0, 1, 1]] * BLOCK + [[1, 1, 0]])  # the state, and then the mask
    values = in_blocks(values_program(q, 1), parameters, views)
    assert values.tolist() == [[1, 2]] * BLOCK + [[3, -np.inf]]
