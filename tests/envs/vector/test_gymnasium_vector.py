import gymnasium
import numpy as np
import pytest
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv
from probes import FORK, FORK_VALUES, Fork, fork_values

import qwell


@pytest.mark.parametrize("learner", ["network", "linear", "counts"])
@pytest.mark.parametrize("mode", AutoresetMode)
def test_masked_vector_environments_learn_the_right_values(mode, learner):
    env = SyncVectorEnv([lambda: gymnasium.wrappers.TimeLimit(Fork(), 4)] * 10, autoreset_mode=mode)
    agent = qwell.train(env, steps=20_000, gamma=FORK["gamma"], learner=learner)
    np.testing.assert_allclose(fork_values(agent), FORK_VALUES, atol=2.5)


def test_vector_environments_in_other_processes_or_in_numpy():
    made = AsyncVectorEnv([gymnasium.spec("CartPole-v1").make] * 2, context="spawn")
    for env in (made, gymnasium.make_vec("CartPole-v1", 2, "vector_entry_point")):
        score = qwell.evaluate(lambda seen: 0, env, 6)
        assert 8 <= score.returns.min() <= score.returns.max() <= 11
        env.close()
