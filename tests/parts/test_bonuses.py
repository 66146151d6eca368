from dataclasses import replace

import jax
import numpy as np
import pytest
from probes import trajectory

from qwell.parts import MLP, RND, BonusSpec, Inputs, InputShapes, NeverGiveUp


def test_the_family_runs_from_exploiting_to_curious():
    bonus = NeverGiveUp(beta=0.3, family=32, gamma=0.99)
    betas, gammas = bonus.betas, bonus.gammas(0.997)
    assert (betas[0], betas[15], betas[31]) == pytest.approx((0, 0.15, 0.3))
    assert (gammas[0], gammas[31]) == pytest.approx((0.997, 0.99))
    assert np.diff(np.log(1 - gammas)) == pytest.approx(np.log(10 / 3) / 31)


def test_rnd_pays_for_a_state_that_its_predictor_has_not_learnt():
    bonus = replace(RND(), spec=BonusSpec(InputShapes((), 5), 2, 1, MLP((16,))))
    states = np.eye(5, dtype=np.float32)
    steps = trajectory(np.zeros(4))._replace(next_observation=Inputs((), states[:4]))
    every = np.ones(4, bool)

    def rewards(state):
        state = jax.lax.fori_loop(0, 600, lambda _, old: bonus.update(old, steps, every), state)
        state, _ = bonus.observe(state, steps, every)
        return bonus.reward(state, Inputs((), states), np.ones(5))

    *learnt, new = jax.jit(rewards)(bonus.init(np.random.default_rng(0))).tolist()
    assert max(learnt) < 2
    assert new == 4
