import numpy as np
import pytest

from qwell.training.tails import RewardSummary


def test_a_rare_loss_is_a_tail_and_a_common_one_is_not():
    rare, common = RewardSummary(), RewardSummary()
    for summary, every in ((rare, 1000), (common, 2)):
        for _ in range(3):
            summary.add(np.where(np.arange(1000) % every, 1.0, -500.0), episodes=1000)
    assert rare.tails() == (pytest.approx((-500.5, 1e-3), rel=0.01),)
    assert common.tails() == ()
