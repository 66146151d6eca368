import jax
import numpy as np
import pytest
from gymnasium import spaces

import qwell
from qwell.envs.layout.actions import Actions

TWO_BY_THREE = spaces.MultiDiscrete([2, 3])
MIXED = spaces.Dict(
    gear=spaces.Discrete(3), rest=spaces.Tuple([spaces.Box(0, 1, (1,)), spaces.Discrete(2)])
)
UNSORTED = spaces.Dict([("verb", spaces.Discrete(2)), ("item", spaces.Discrete(3))])
FORMS = [
    (TWO_BY_THREE, np.array([1, 0, 0, 1, 1]), [0, 1, 1, 0, 0, 0]),
    (TWO_BY_THREE, (np.array([1, 0]), np.array([0, 1, 1])), [0, 1, 1, 0, 0, 0]),
    (TWO_BY_THREE, np.array([[0, 1, 1], [1, 0, 0]]), [0, 1, 1, 1, 0, 0]),
    (spaces.MultiBinary(2), (np.array([1, 0]), np.array([0, 1])), [0, 1, 0, 0]),
    (MIXED, {"rest": (None, np.array([0, 1]))}, [1] * (3 + 17) + [0, 1]),
    (MIXED, np.array([1, 0, 1, 0, 1]), [1, 0, 1] + [1] * 17 + [0, 1]),
    (UNSORTED, {"verb": np.array([0, 1]), "item": np.array([1, 0, 0])}, [0, 1, 0, 0, 0, 0]),
]


@pytest.mark.parametrize(("space", "mask", "expected"), FORMS)
def test_each_form_is_read_alike_in_python_and_when_compiled(space, mask, expected):
    masks = Actions(space).masks
    assert masks.read(mask).tolist() == expected
    assert jax.jit(masks.read)(mask).tolist() == expected
    if isinstance(space, spaces.Dict):
        assert masks.read(masks.for_rule(np.bool_(expected))).tolist() == expected


@pytest.mark.parametrize(
    ("space", "mask", "cause"),
    [
        (TWO_BY_THREE, ([1, 1, 0], [1, 0]), r"rows of \[3, 2\]"),
        (TWO_BY_THREE, np.ones((3, 2)), "6 actions, or for each level"),
        (MIXED, {"gear": [1, 0]}, r"action\['gear'\]"),
        (MIXED, {"gaer": [1]}, "gaer"),
        (spaces.Dict(arm=MIXED), {"arm": {"gaer": [1]}}, "gaer"),
        (MIXED, [1], "5 in all"),
        (UNSORTED, [0, 1, 1, 0, 0], "order of the action's fields"),
    ],
)
def test_a_mask_that_could_be_misread_is_refused(space, mask, cause):
    with pytest.raises(qwell.InputError, match=cause):
        Actions(space).masks.read(mask)


@pytest.mark.parametrize("factored", [False, True])
@pytest.mark.parametrize(
    ("space", "declared", "mask"),
    [
        (TWO_BY_THREE, spaces.MultiBinary(5), np.array([1, 0, 0, 1, 1])),
        (UNSORTED, spaces.Dict(verb=spaces.MultiBinary(2)), {"verb": np.array([0, 1])}),
    ],
)
def test_a_rule_sees_the_mask_that_the_observation_held(space, declared, mask, factored):
    masks = Actions(space, factored=factored).masks
    np.testing.assert_equal(masks.in_space(masks.read(mask), declared), mask)
