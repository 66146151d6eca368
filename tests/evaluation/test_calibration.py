import numpy as np
import pytest
from probes import config_of

from qwell.evaluation.calibration import _correction, _Rows, is_calibrated


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, True),
        ({"algo": "dqn"}, False),
        ({"clip_rewards": True}, False),
        ({"recurrent": True}, False),
    ],
)
def test_only_the_default_network_with_plain_values_is_calibrated(settings, expected):
    assert is_calibrated(config_of(**settings)) == expected


def correction_for(weights):
    """For 40 episodes of 10 steps, whose forecasts miss by noise and a linear function."""
    rng = np.random.default_rng(0)
    features = np.c_[rng.normal(size=(400, 2)), np.ones(400)]
    error = features @ weights + 0.1 * rng.normal(size=400)
    return _correction(_Rows(features, features, error, np.ones(400)), np.arange(400) % 40)


def test_an_error_that_the_features_explain_is_corrected():
    assert correction_for([2, -1, 3]) == pytest.approx([2, -1, 3], abs=0.05)


def test_noise_is_left_alone():
    assert correction_for([0, 0, 0]) is None
