import numpy as np
import pytest
from algorithms.recall import SMALL, Recall
from probes import training_of

from qwell.parts import NoisyNets


def test_each_environment_has_its_rung_of_the_ladder():
    schedule = training_of(Recall, algo="r2d2", envs=8, warmup=0, **SMALL).schedule(2000)
    shares = schedule.exploration.explore.mean((0, 1))
    assert shares == pytest.approx(0.4 ** np.arange(1, 9), abs=0.01)


def test_the_factors_of_weight_noise_are_signed_roots_of_normal_numbers():
    factors = NoisyNets().draw(np.random.default_rng(0), (100_000,))
    assert (factors.mean(), (factors**4).mean()) == pytest.approx((0, 1), abs=0.02)
