import numpy as np

from qwell.envs.compiled import replace_where


def test_only_the_chosen_states_are_replaced_and_their_types_stay():
    old = (np.zeros((2, 3), np.float32), np.zeros(2, np.int32))
    rows, counts = replace_where(np.array([False, True]), (np.ones((2, 3)), np.ones(2)), old)
    assert rows.tolist() == [[0, 0, 0], [1, 1, 1]]
    assert (counts.tolist(), counts.dtype) == ([0, 1], np.int32)
