import numpy as np

from qwell.runners.interface import Played


def test_totals_sum_the_rollouts_but_keep_the_largest_value():
    played = Played(None, None, None, metrics=np.float32([[1, 2, 9], [3, 4, 5]]))
    assert played.totals == (4, 6, 9)
