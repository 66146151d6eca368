"""`solve` refuses a task whose model is unknown or untrue."""

import gymnasium
import pytest
from gymnasium.envs.toy_text import FrozenLakeEnv

import qwell


def lake_with(row):
    env = gymnasium.make("FrozenLake-v1", is_slippery=False)
    env.unwrapped.P[0][1] = row
    return env


class Misdescribed(FrozenLakeEnv):
    def step(self, action):
        return super().step((action + 2) % 4)


@pytest.mark.parametrize(
    ("env", "settings", "cause"),
    [
        ("Blackjack-v1", {}, "no known model"),
        ("Taxi-v4", {"env_args": {"fickle_passenger": True}}, "no known model"),
        (
            lambda: gymnasium.wrappers.ClipReward(gymnasium.make("Taxi-v4"), -1, 1),
            {},
            "no known model",
        ),
        (lambda: lake_with([(0.5, 4, 0, False)]), {}, r"P\[0\]\[1\] has probabilities"),
        (Misdescribed, {}, "which P does not allow"),
        ("qwell/Rooms-v0", {"gamma": 1.0}, "never settle"),
    ],
)
def test_what_cannot_be_solved_is_refused(env, settings, cause):
    with pytest.raises(qwell.InputError, match=cause):
        qwell.solve(env, **settings)


def test_solve_refuses_rewards_that_p_does_not_list():
    class Costly(FrozenLakeEnv):
        def step(self, action):
            state, reward, *rest = super().step(action)
            return state, reward - 0.01, *rest

    with pytest.raises(qwell.InputError, match=r"pays -0\.01 a step more"):
        qwell.solve(Costly)
