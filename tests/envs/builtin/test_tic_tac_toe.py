import numpy as np
import pytest

import qwell


def test_tic_tac_toe_at_best_and_at_random():
    assert qwell.evaluate(qwell.solve("qwell/TicTacToe-v0"), episodes=3).mean == pytest.approx(1.4)
    rng = np.random.default_rng(0)
    score = qwell.evaluate(lambda board: rng.integers(9), "qwell/TicTacToe-v0", episodes=3000)
    marks = score.lengths - (score.returns < 1)
    assert marks.mean() == pytest.approx(3.4583, abs=3 * marks.std() / 3000**0.5)
