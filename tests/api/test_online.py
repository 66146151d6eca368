import gymnasium
import numpy as np
import pytest
from probes import FORK, FORK_MASKS, FORK_VALUES, Fork, fork_values

import qwell


@pytest.mark.parametrize(
    "settings", [{}, {"algo": "dqn"}, {"algo": "q-learning", "epsilon_end": 1.0}]
)
def test_a_program_that_owns_the_loop_learns_the_same_values(settings):
    env = gymnasium.wrappers.TimeLimit(Fork(), 4)
    learner = qwell.Learner(
        env.observation_space, env.action_space, gamma=FORK["gamma"], steps=15_000, **settings
    )
    seen, info = env.reset(seed=0)
    while learner.steps < 15_000:
        seen, reward, terminated, truncated, info = env.step(learner.act(seen, info["action_mask"]))
        learner.observe(reward, seen, terminated, truncated, info["action_mask"])
        if terminated or truncated:
            seen, info = env.reset()
    np.testing.assert_allclose(fork_values(learner.agent()), FORK_VALUES, atol=2.5)


def test_a_learner_refuses_calls_out_of_turn_and_carries_on():
    learner = qwell.Learner(Fork.observation_space, Fork.action_space)
    with pytest.raises(qwell.InputError, match="Call act first"):
        learner.observe(0, 1)
    learner.act(0)
    with pytest.raises(qwell.InputError, match="twice in a row"):
        learner.act(0)
    with pytest.raises(qwell.InputError, match="the reward is nan"):
        learner.observe(np.nan, 1)
    learner.observe(0, 1)
    with pytest.raises(qwell.InputError, match="first end the last"):
        learner.act(0)
    with pytest.raises(qwell.InputError, match="mask appears"):
        learner.act(1, FORK_MASKS[1])
    assert learner.act(1) in range(3)
