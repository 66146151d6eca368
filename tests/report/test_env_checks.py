import numpy as np
import pytest
from gymnasium import spaces
from probes import Scripted
from report_helpers import kinds, messages
from simulators import OneScenario, ProcessWide

import qwell
from qwell.api import checking


@pytest.fixture(autouse=True)
def _five_episodes(monkeypatch):
    monkeypatch.setattr(checking, "SECONDS", 0)


def kinds_of(env):
    return set(kinds(qwell.check(env)))


def showing(draw, length=48):
    """Each episode shows the values that `draw` gives it, and then reports an end."""
    shown = []

    def script(t, action):
        if t == 0:
            shown[:] = draw(env.np_random)
        return int(shown[t]), float(action == shown[t] % 2), t == length, False, {}

    env = Scripted(script, spaces.Discrete(24))
    return env


@pytest.mark.parametrize(
    ("draw", "is_limit"),
    [
        (lambda rng: rng.permutation(49) % 4, False),  # a deck of four suits
        (lambda rng: rng.integers(4, size=49), True),  # cards that are put back
        (lambda rng: (rng.integers(24) + np.arange(49)) % 24, True),  # two days' hours
        (lambda rng: rng.random(49) < 0.02, True),  # a rare event
    ],
)
def test_a_deck_that_runs_out_is_no_time_limit(draw, is_limit, monkeypatch):
    monkeypatch.setattr(checking, "MOST_EPISODES", 12)
    monkeypatch.setattr(checking, "SECONDS", 60)
    assert ("time-limit" in kinds_of(showing(draw))) == is_limit


@pytest.mark.parametrize(
    ("info", "is_mask"),
    [
        ({"illegal_count": 0, "is_legal": True}, False),
        ({"segmentation_mask": np.ones((8, 8)), "legal_notice": "none"}, False),
        ({"legal_moves": np.array([True, False])}, True),
        ({"valid_actions": [1]}, True),
    ],
)
def test_only_what_could_be_a_mask_is_taken_for_one(info, is_mask):
    assert (
        "unread-mask" in kinds_of(Scripted(lambda t, a: ([t], t, t == 2, False, info)))
    ) == is_mask


def test_a_long_walk_through_a_data_set_for_small_rewards_is_only_one_episode():
    prices = np.random.default_rng(0).random(3100, np.float32)

    def script(t, action):
        return prices[t : t + 3], 1e-3 * float(prices[t]), False, t == 2100, {}

    assert kinds_of(Scripted(script, spaces.Box(0, 1, (3,)))) == {"same-episode"}


def test_check_names_instances_that_disturb_each_other_and_a_lone_scenario():
    assert "dependent-copies" in kinds(qwell.check(ProcessWide))
    assert "same-episode" in kinds(qwell.check(OneScenario))


def test_the_advice_on_dependent_instances_says_how_to_make_them_independent():
    assert "Instances are independent if" in messages(qwell.check(ProcessWide))["dependent-copies"]


def test_a_value_out_of_bounds_is_named_by_its_key_and_index():
    def script(t, action):
        return {"a": 0, "b": [0, t]}, t, t == 4, False, {}

    space = spaces.Dict(a=spaces.Discrete(2), b=spaces.Box(0, 3, (2,)))
    found = messages(qwell.check(Scripted(script, space)))["out-of-bounds"]
    assert "'b'][1] reached 4, outside its space's 0 to 3" in found
