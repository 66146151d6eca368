from unittest import mock

import numpy as np
import pytest
from probes import Fork, training_of

from qwell.algorithms.algorithm import Extremes
from qwell.training.divergence import DivergenceCheck
from training.helpers import TABLE


@pytest.mark.parametrize(("value", "diverged"), [(14.0, False), (16.0, True), (np.nan, True)])
def test_values_far_beyond_what_rewards_allow_have_diverged(value, diverged):
    training = training_of(Fork, **TABLE)  # with γ = 0.8, rewards of 1 allow values of 5
    training.statistics = None
    training.algorithm = mock.Mock(**{"extremes.return_value": Extremes(value, reward=1.0)})
    DivergenceCheck(training).after_iteration({"step": 100})
    assert (training.record.divergence is not None) == diverged
