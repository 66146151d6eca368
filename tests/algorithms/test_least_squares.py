import numpy as np
import pytest

from algorithms.chain import STEPS
from qwell.algorithms.least_squares import fit_lspi
from qwell.q_functions.linear import table_of


def test_a_table_gets_the_exact_values_and_an_untried_action_ranks_last():
    q, placement = table_of(np.zeros((2, 2)), np.zeros(1), (2,))
    [table] = fit_lspi(q, placement, STEPS, 2, 0.5, bootstrap=True)[0]["weights"]
    assert table.ravel()[:3] == pytest.approx([3, 4, 8], rel=1e-5)
    assert table[1, 1] < table[1, 0]
