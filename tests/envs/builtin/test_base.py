import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from qwell.envs.builtin import BUILT_IN


@pytest.mark.parametrize("name", BUILT_IN)
def test_built_in_environments_are_valid_and_can_be_drawn(name):
    env = gymnasium.make(f"qwell/{name}-v0", render_mode="rgb_array").unwrapped
    check_env(env)
    listed = env.model.outcomes
    assert np.bincount(listed["pair"], listed["probability"])[listed["pair"]] == pytest.approx(1)
    env.reset(seed=0)
    assert len(np.unique(env.render().reshape(-1, 3), axis=0)) > 10
