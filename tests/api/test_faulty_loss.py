from pathlib import Path

import numpy as np
import pytest
from report_helpers import CORRIDOR

import qwell


@pytest.mark.parametrize(
    ("loss", "message"),
    [(lambda p, t: np.cosh(p - t), "cannot be compiled"), (lambda p, t: (p - t).sum(), "shape")],
)
def test_a_faulty_loss_is_refused_before_anything_is_written(loss, message):
    with pytest.raises(qwell.InputError, match=message):
        qwell.train(CORRIDOR, algo="dqn", loss=loss, out="run")
    assert not Path("run").exists()
