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


@pytest.mark.parametrize(
    ("space", "cause"),
    [
        (spaces.Discrete(100_001), "the limit is 100,000"),
        (spaces.Box(0, np.inf, (2,), np.int64), "finite low and high"),
        (spaces.Box(0, 10**9, (2,), np.int64), "Give action_bins"),
        (spaces.Dict(valve=spaces.Box(0, np.inf)), r"action\['valve'\].*finite low and high"),
        (spaces.Tuple([spaces.Discrete(2), spaces.Text(3)]), r"cannot use action\[1\]"),
    ],
)
def test_unusable_action_spaces_are_refused(space, cause):
    with pytest.raises(qwell.InputError, match=cause):
        Actions(space)


MIXED = spaces.Dict(
    gear=spaces.Discrete(3, start=-1),
    lamps=spaces.MultiBinary(2),
    rest=spaces.Tuple([spaces.Box(-2, 5, (2, 1), np.float16), spaces.Box(3, 7, (), np.uint8)]),
)


@pytest.mark.parametrize("options", [{}, {"bins": 2, "factored": False}])
def test_nested_actions_are_members_of_their_space_and_are_found_again(options):
    actions = Actions(MIXED, **options)
    for uniform in np.random.default_rng(0).random(30):
        action = actions.parts.any_of(np.ones(actions.count, bool), np.array(uniform))
        assert MIXED.contains(actions.element(action))
        assert actions.index(actions.element(action)) == action.tolist()


def test_values_grow_with_the_sum_of_the_parts():
    assert Actions(spaces.MultiBinary(12)).count == 4096
    assert Actions(spaces.MultiBinary(500)).count == 1000


def test_masks_that_could_be_misread_are_refused_and_a_property_is_read():
    for space, mask in ((spaces.Discrete(3), [0, 1, 2]), (spaces.MultiBinary(2), [1, 0, 0, 1])):
        with pytest.raises(qwell.InputError, match="action mask"):
            Actions(space).masks.read(mask)

    class Guarded(Scripted):
        action_masks = property(lambda self: [False, True])

    env = Guarded(lambda t, a: (0, -(a or 0), True, False, {}), spaces.Discrete(1))
    assert qwell.train(env, steps=100).score.mean == -1
