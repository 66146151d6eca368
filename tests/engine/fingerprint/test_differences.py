import numpy as np
import pytest

from qwell.engine.fingerprint.differences import Key, differences

REPLAY = Key("env", "replay")
TERMS = Key("env", "terms", "a dialect")


def replay(rewards):
    rows = np.zeros((len(rewards), 11))
    rows[:, -3] = rewards
    return {REPLAY: rows}


def test_rounding_that_grows_is_no_edit_but_a_sudden_difference_is():
    assert differences(replay([1] * 9), replay(1 + np.geomspace(1e-9, 1, 9))) == {}
    found = differences(replay([1, 1, 1]), replay([1, 1, 2]))
    assert found == {REPLAY: "step 3 of a seeded replay pays 2, not 1"}


def test_code_may_be_rearranged_only_where_a_replay_checks_it():
    old = {TERMS: [("step", "5"), ("step", "+")]}
    new = {TERMS: [("step", "5"), ("step", "-"), ("step", "1")]}
    assert differences(old, new) == {TERMS: "step has - where it had +"}
    assert differences(old | replay([1]), new | replay([1])) == {}


def test_what_only_one_fingerprint_has_is_not_compared():
    other_python = TERMS._replace(label="another dialect")
    assert differences({TERMS: [("step", "5")]}, {other_python: [("step", "6")]}) == {}


@pytest.mark.parametrize(
    ("old", "new", "is_edit"),
    [
        ((1, 1), (1, 0), False),  # a terminal state at the time limit
        ((1 - 2**-20, 0), (1, 0), False),  # a lost life, as earlier versions stored it
        ((1, 0), (0, 1), True),
        ((0, 0), (0, 1), True),
    ],
)
def test_endings_are_compared_by_their_meaning(old, new, is_edit):
    before, after = replay([1]), replay([1])
    before[REPLAY][0, -2:], after[REPLAY][0, -2:] = old, new
    assert bool(differences(before, after)) == is_edit
