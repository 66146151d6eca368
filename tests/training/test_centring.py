from functools import partial

import numpy as np
import pytest
from gymnasium import spaces
from probes import Scripted

from qwell.engine.settings import open_task
from qwell.training.centring import centre


def test_only_a_column_of_large_values_gets_an_offset():
    space = spaces.Box(-np.inf, np.inf, (2,), np.float64)
    env = partial(Scripted, lambda t, a: ([2e9 + t, t], 0, t == 5, False, {}), space)
    with open_task(env, {}) as task:
        centre(task, seed=0)
        assert task.layout.observations.start == pytest.approx([2e9, 0], rel=1e-6)
