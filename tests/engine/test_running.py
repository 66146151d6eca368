import pytest

import qwell

CORRIDOR = "qwell/Corridor-v0"


def test_a_batch_method_leaves_nothing_to_resume():
    assert qwell.train(CORRIDOR, algo="lspi", steps=1000, out="run", report=False).score.mean == 1
    with pytest.raises(qwell.InputError, match="nothing to continue"):
        qwell.resume("run")


def test_tensorboard_needs_a_folder():
    with pytest.raises(qwell.InputError, match="run folder"):
        qwell.train(CORRIDOR, tensorboard=True)
