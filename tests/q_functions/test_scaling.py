import jax
import numpy as np
import pytest

from qwell.q_functions import scaling


def test_inputs_are_fitted_over_rollouts_until_told_to_stop():
    rollouts = np.random.default_rng(0).normal(3, 2, (3, 50, 1)).astype(np.float32)
    scales = scaling.initial_scales(1, 1)
    for rollout, fit in zip(rollouts, np.float32([1, 1, 0]), strict=True):
        scales = jax.jit(scaling.update_inputs)(scales, rollout, fit)
    assert scales.centre.item() == pytest.approx(rollouts[:2].mean(), rel=1e-5)
    assert scales.variance.item() == pytest.approx(rollouts[:2].var(), rel=1e-5)
