import itertools

import gymnasium
import numpy as np
import pytest
from probes import Scripted

import qwell


@pytest.mark.parametrize("features", ["tiles", "rbf", "fourier", "polynomial", "grid"])
def test_each_kind_of_features_fits_a_smooth_function(features):
    seeds = itertools.count()

    def env():
        rng, state = np.random.default_rng(next(seeds)), np.zeros(2)

        def script(age, action):
            reward, state[:] = 3 * state[0] ** 2 - state[1] * (action or -1), rng.uniform(-1, 1, 2)
            return state, reward, True, False, {}

        return Scripted(script, gymnasium.spaces.Box(-1, 1, (2,)))

    agent = qwell.train(
        env,
        algo="q-learning",
        features=features,
        steps=20_000,
        envs=10,
        twin=False,
        epsilon_end=1.0,
        evaluate_every=0,
    )
    for x, y in ((0.55, 0.45), (-0.05, -0.75)):
        assert agent.q_values([x, y]) == pytest.approx([3 * x * x + y, 3 * x * x - y], abs=0.15)
