"""Targets through the rule that training uses, on a network that is really a table of values."""

import functools

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from probes import trajectory
from qwell.learners.target_rule import TargetRule
from qwell.maths.values import Scalar, Units
from qwell.q_functions.network import NetworkQ

from qwell.maths import targets

UNITS = np.array([1, 1, -10, 10], np.float32)


def holding(table):
    weights = np.concatenate([np.ravel(table), np.zeros(len(table[0]))]).astype(np.float32)
    return {
        "weights": weights,
        "centre": np.float32([0]),
        "spread": np.float32([1]),
        "units": UNITS,
    }


@functools.cache
def program(rule, length):
    return jax.jit(lambda *a, gamma: rule.at_slots(*a, length, gamma, (None, None)))


def targets_of(steps, old, online=None, gamma=0.9, n=1, slots=None, **parts):
    q = NetworkQ((len(old),), len(old[0]), (), False, False, False, "scalar", 1)
    parts = {"double": False, "munchausen": False, "trace_decay": None, "cut_traces": False} | parts
    slots = (
        np.arange(len(steps.reward) - n + 1, dtype=np.int32) if slots is None else np.int32(slots)
    )
    both = (holding(old if online is None else online), holding(old))
    return np.asarray(program(TargetRule(q, **parts), n)(*both, steps, slots, gamma=gamma))[:, 0]


def test_one_step_targets_and_their_squared_error():
    steps = trajectory([0, 1, -1], terminated=[0, 1, 0], next_observation=[0, 1, 2])
    found = targets_of(steps, [[1, 2], [4, 3], [0.5, -0.5]])
    assert found == pytest.approx([1.8, 1, -0.55])
    halves, _ = Scalar().loss(np.array([[1.5], [2], [0]]), found[:, None], Units(*UNITS))
    assert 2 * halves.mean() == pytest.approx(1.3925 / 3)


@pytest.mark.parametrize(("double", "expected"), [(False, 4.225), (True, 2.8)])
def test_double_chooses_with_one_network_and_values_with_the_other(double, expected):
    found = targets_of(trajectory([-1]), [[3, 4, 5.5]], [[4, 6.5, 5]], 0.95, double=double)
    assert found == pytest.approx([expected])


def test_a_time_limit_bootstraps_unless_the_episode_also_ended():
    steps = trajectory([1, 1], truncated=[1, 1], terminated=[0, 1])
    assert targets_of(steps, [[10, 0]]) == pytest.approx([10, 1])


def test_n_steps_stop_at_a_time_limit_and_bootstrap_from_the_true_last_observation():
    steps = trajectory(
        [1, 1, 50], truncated=[0, 1, 0], observation=[0, 0, 2], next_observation=[0, 1, 2]
    )
    assert targets_of(steps, [[0, 0], [7, 3], [99, 99]], n=3) == pytest.approx([1.9 + 0.81 * 7])


def test_lambda_zero_gives_each_row_its_own_successor():
    zeros, ones = np.zeros(2, np.float32), np.ones(2, np.float32)
    assert targets.lambda_returns(zeros, ones, np.float32([1, 5]), zeros).tolist() == [1, 5]


@pytest.mark.parametrize("parts", [{}, {"double": True}, {"munchausen": True}])
def test_only_legal_actions_are_bootstrapped_from(parts):
    steps = trajectory([0, 3], terminated=[0, 1], mask=[[1, 0]] * 2, next_mask=[[0, 1], [0, 0]])
    assert targets_of(steps, [[100, 1]], gamma=1.0, **parts) == pytest.approx([1, 3])


def softmax_logs(values, mask):
    scaled = np.where(mask, values, -np.inf) / 0.03
    return scaled - np.logaddexp.reduce(scaled)


def naive_target(rows, old, online, gamma, double, munchausen, trace_decay, cut_traces):
    """The λ-return as the textbook's weighted sum of n-step returns."""

    def value(row):
        values, mask = old[row["next_observation"]], np.array(row["next_mask"])
        if munchausen:
            return 0.03 * np.logaddexp.reduce(values[mask] / 0.03)
        chooser = online[row["next_observation"]] if double else values
        return values[np.where(mask, chooser, -np.inf).argmax()]

    returns, earned = [], 0.0
    for k, row in enumerate(rows):
        if k and cut_traces and not row["on_policy"]:
            break
        earned += gamma**k * row["reward"]
        returns.append(earned + (0 if row["terminated"] else gamma ** (k + 1) * value(row)))
        if row["terminated"] or row["truncated"]:
            break
    decay = 1 if trace_decay is None else trace_decay
    mixed = sum((1 - decay) * decay**k * each for k, each in enumerate(returns[:-1]))
    log = softmax_logs(old[rows[0]["observation"]], True)[rows[0]["action"]]
    return (
        mixed + decay ** (len(returns) - 1) * returns[-1] + munchausen * 0.9 * max(0.03 * log, -1)
    )


RARELY = st.sampled_from([False, False, False, True])
ROW = st.fixed_dictionaries(
    {
        "observation": st.integers(0, 3),
        "action": st.integers(0, 2),
        "reward": st.floats(-5, 5, width=32),
        "terminated": RARELY,
        "truncated": RARELY,
        "on_policy": RARELY.map(lambda rare: not rare),
        "next_observation": st.integers(0, 3),
        "next_mask": st.lists(st.booleans(), min_size=3, max_size=3).filter(any),
    }
)


@pytest.mark.parametrize(
    ("n", "double", "munchausen", "trace_decay", "cut_traces"),
    [
        (1, False, False, None, False),
        (4, True, False, None, False),
        (10, False, False, None, True),
        (4, False, True, None, False),
        (4, False, False, 0.6, False),
        (4, True, False, 0.6, True),
        (4, False, True, 0.6, True),
    ],
)
@given(rows=st.lists(ROW, min_size=12, max_size=12), seed=st.integers(0, 999))
@pytest.mark.usefixtures("full_precision")
def test_targets_agree_with_a_naive_oracle(
    rows, seed, n, double, munchausen, trace_decay, cut_traces
):
    parts = {
        "double": double,
        "munchausen": munchausen,
        "trace_decay": trace_decay,
        "cut_traces": cut_traces,
    }
    old, online = np.random.default_rng(seed).normal(size=(2, 4, 3))
    steps = trajectory(**{name: [row[name] for row in rows] for name in rows[0]})
    expected = [naive_target(rows[t : t + n], old, online, 0.9, **parts) for t in range(13 - n)]
    assert targets_of(steps, old, online, n=n, **parts) == pytest.approx(expected, abs=1e-4)
