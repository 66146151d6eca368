import numpy as np
import pytest

from algorithms.chain import STEPS
from qwell.algorithms.counting import Counts


@pytest.mark.parametrize("optimistic", [False, True])
def test_an_untried_action_ranks_last_unless_exploring(optimistic):
    counts = Counts((2,), np.zeros(1), 2)
    counts.add(STEPS)
    [table] = counts.table(counts.solve(0.5, optimistic=optimistic))
    assert table[1].argmax() == optimistic
    assert table[0] == pytest.approx([9, 16] if optimistic else [3, 4])
