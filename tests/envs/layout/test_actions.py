import numpy as np
import pytest
from gymnasium import spaces
from probes import Scripted, one_rollout, training_of

import qwell
from qwell.envs.layout.actions import Actions


@pytest.mark.parametrize(
    ("space", "bins", "expected"),
    [
        (spaces.Discrete(3, start=-1), None, {(-1,), (0,), (1,)}),
        (spaces.MultiDiscrete([2, 2], start=[5, 0]), None, {(5, 0), (5, 1), (6, 0), (6, 1)}),
        (spaces.MultiBinary(2), None, {(0, 0), (0, 1), (1, 0), (1, 1)}),
        (spaces.Box(-2, 2, (1,)), 3, {(-2,), (0,), (2,)}),
    ],
)
def test_the_environment_receives_its_own_actions(space, bins, expected):
    received = []
    env = Scripted(lambda t, a: (received.append(a) or [0.0], 0, False, False, {}), None, space)
    one_rollout(training := training_of(env, algo="dqn", hidden=[4], action_bins=bins))
    taken = [action for action in received if action is not None]
    assert all(map(space.contains, [*taken, training.agent().act([0.0])]))
    assert {tuple(np.ravel(action)) for action in taken} == expected


@pytest.mark.parametrize("mask", [[1, 0, 0, 1, 1], ([1, 0], [0, 1, 1]), [0, 1, 1, 0, 0, 0]])
def test_a_mask_for_several_parts_comes_joined_apart_or_by_combination(mask):
    assert Actions(spaces.MultiDiscrete([2, 3])).mask(mask).tolist() == [0, 1, 1, 0, 0, 0]


@pytest.mark.parametrize(
    ("space", "cause"),
    [
        (spaces.MultiBinary(100), "the limit is 4,096"),
        (spaces.Box(0, 1), "action_bins"),
        (spaces.Text(3), "cannot use"),
    ],
)
def test_unusable_action_spaces_are_refused(space, cause):
    with pytest.raises(qwell.InputError, match=cause):
        Actions(space)


def test_masks_that_could_be_misread_are_refused_and_a_property_is_read():
    for space, mask in ((spaces.Discrete(3), [0, 1, 2]), (spaces.MultiBinary(2), [1, 0, 0, 1])):
        with pytest.raises(qwell.InputError, match="action mask"):
            Actions(space).mask(mask)

    class Guarded(Scripted):
        action_masks = property(lambda self: [False, True])

    env = Guarded(lambda t, a: (0, -(a or 0), True, False, {}), spaces.Discrete(1))
    assert qwell.train(env, steps=100).score.mean == -1
