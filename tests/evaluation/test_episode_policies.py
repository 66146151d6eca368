import numpy as np
from gymnasium import spaces

from qwell.envs.layout.actions import Actions
from qwell.envs.layout.observations import Observations
from qwell.envs.layout.rows import Layout
from qwell.evaluation.episode_policies import (
    FunctionPolicy,
    GreedyPolicy,
    RandomPolicy,
    constant_policies,
)

# Two envs' observations, each with a mask of three actions.
VIEWS, REWARDS = np.float32([[1, 1, 1, 0], [2, 0, 1, 1]]), np.zeros(2)


def layout_of(actions=3, start=0):
    space = spaces.Discrete(actions, start=start)
    return Layout(Observations(spaces.Box(0, 9, (1,))), Actions(space, None), masked=True)


def linear(parameters, observation):
    return observation * parameters["weights"]


def test_the_greedy_policy_takes_the_best_legal_action():
    policy = GreedyPolicy(linear, {"weights": np.float32([1, 2, 3])}, layout_of())
    assert np.array(policy(VIEWS, 0, REWARDS)).tolist() == [[1, 2], [2, 6]]


def test_an_agent_never_takes_an_action_that_it_does_not_know():
    policy = GreedyPolicy(linear, {"weights": np.float32([1, 2])}, layout_of(), own=layout_of(2))
    assert np.array(policy(VIEWS, 0, REWARDS)).tolist() == [[1, 1], [2, 4]]


def test_a_function_is_given_the_mask_and_is_reset_for_each_episode():
    class Highest:
        resets = 0

        def reset(self):
            self.resets += 1

        def __call__(self, observation, mask):
            return 5 + np.flatnonzero(mask)[-1]

    rule = Highest()
    policy = FunctionPolicy(rule, layout_of(start=5))
    assert [policy(VIEWS, time, REWARDS)[0][0] for time in (0, 1, 0)] == [1, 1, 1]
    assert rule.resets == 2


def test_random_play_takes_every_legal_action_and_no_other():
    policy = RandomPolicy(layout_of(), np.random.default_rng(0))
    actions = np.array([policy(VIEWS, time, REWARDS)[0] for time in range(300)])
    assert [set(each) for each in actions.T] == [{0, 1}, {1, 2}]


def test_a_constant_policy_gives_way_to_the_mask():
    assert constant_policies(layout_of(start=5))["7"](VIEWS, 0, REWARDS)[0].tolist() == [0, 2]
    assert len(constant_policies(layout_of(100))) == 10
