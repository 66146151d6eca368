from pathlib import Path

import pytest

import qwell


def test_a_replay_that_cannot_fit_is_refused_with_its_size():
    with pytest.raises(qwell.InputError, match=r"needs 47,000\.0 GB"):
        qwell.train("CartPole-v1", replay_size=10**12, out="run")
    assert not Path("run").exists()
