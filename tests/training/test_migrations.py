import numpy as np
import pytest

from qwell.training.migrations import migrate


def test_terminations_become_discounts_and_time_limits_keep_theirs():
    arrays = {
        "state.memory.ring.steps.terminated": np.float32([0, 1, 0, 1 - 2**-20]),
        "state.memory.ring.steps.truncated": np.array([False, False, True, False]),
        "champion.weights": np.ones(2),
    }
    record = {"verdict": {"next_look": 7, "solved": True}, "record": {"rewards": {}}}
    migrate(arrays, record, shapes={})
    assert arrays["state.replay.steps.discount"] == pytest.approx([1, 0, 1, 0], abs=1e-5)
    assert arrays["state.replay.steps.is_last"].tolist() == [False, True, True, False]
    assert arrays["best.weights"].tolist() == [1, 1]
    assert record["evaluation"] == {"next_step": 7, "solved": True}
