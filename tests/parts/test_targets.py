"""Targets through the code that training uses, on a network that is really a table of values."""

from functools import partial

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from probes import trajectory

from qwell.algorithms import QLearning, Spec
from qwell.algorithms.learner_state import LearnerState
from qwell.parts import MLP, Lambda, Network, NStep, Retrace, Scalar, TargetNetwork, Units
from qwell.replay.ring import Ring
from qwell.types import Schedule, Timeline

UNITS = np.array([1, 1, -10, 10], np.float32)


@partial(jax.jit, static_argnums=0)
def _targets(algorithm, state, schedule, slots):
    batch = algorithm.batch(state, schedule, state.parameters["weights"], slots)
    return algorithm.targets(batch)[0][0, :, 0]


def targets_of(rule, steps, target, online=None, gamma=0.9):
    """For each step that has a whole window. The tables are [state, action]."""
    states, actions = np.shape(target)
    online, target = (
        np.append(table, np.zeros(actions)).astype(np.float32)
        for table in (target if online is None else online, target)
    )
    algorithm = QLearning(network=Network(MLP(())), target=rule, spec=Spec((states,), actions))
    parameters = {"weights": online, "centre": np.zeros(1), "spread": np.ones(1), "units": UNITS}
    state = LearnerState(parameters, target, None, None, None, Ring(steps, 0, 0), None)
    schedule = Schedule(None, None, gamma, getattr(rule, "trace_decay", None), None, None, {})
    slots = np.arange(len(steps.reward) - rule.n + 1, dtype=np.int32)
    return np.asarray(_targets(algorithm, state, schedule, slots))


def test_one_step_targets_and_their_squared_error():
    steps = trajectory([0, 1, -1], terminated=[0, 1, 0], next_observation=[0, 1, 2])
    found = targets_of(NStep(), steps, [[1, 2], [4, 3], [0.5, -0.5]])
    assert found == pytest.approx([1.8, 1, -0.55])
    halves, _ = Scalar().loss(np.array([[1.5], [2], [0]]), found[:, None], Units(*UNITS))
    assert 2 * halves.mean() == pytest.approx(1.3925 / 3)


@pytest.mark.parametrize(("double", "expected"), [(False, 4.225), (True, 2.8)])
def test_double_chooses_with_one_network_and_values_with_the_other(double, expected):
    found = targets_of(NStep(double=double), trajectory([-1]), [[3, 4, 5.5]], [[4, 6.5, 5]], 0.95)
    assert found == pytest.approx([expected])


def test_a_time_limit_bootstraps_unless_the_episode_also_ended():
    steps = trajectory([1, 1], truncated=[1, 1], terminated=[0, 1])
    assert targets_of(NStep(), steps, [[10, 0]]) == pytest.approx([10, 1])


def test_n_steps_stop_at_a_time_limit_and_bootstrap_from_the_true_last_observation():
    steps = trajectory(
        [1, 1, 50], truncated=[0, 1, 0], observation=[0, 0, 2], next_observation=[0, 1, 2]
    )
    assert targets_of(NStep(3), steps, [[0, 0], [7, 3], [99, 99]]) == pytest.approx(
        [1.9 + 0.81 * 7]
    )


@pytest.mark.parametrize("parts", [{}, {"double": True}, {"munchausen": True}])
def test_only_legal_actions_are_bootstrapped_from(parts):
    steps = trajectory([0, 3], terminated=[0, 1], mask=[[1, 0]] * 2, next_mask=[[0, 1], [0, 0]])
    assert targets_of(NStep(**parts), steps, [[100, 1]], gamma=1.0) == pytest.approx([1, 3])


def softmax_logs(values, mask):
    scaled = np.where(mask, values, -np.inf) / 0.03
    return scaled - np.logaddexp.reduce(scaled)


def naive_target(rows, target, online, gamma, double, munchausen, trace_decay, cut_traces):
    """The λ-return as the textbook's weighted sum of n-step returns."""

    def value(row):
        values, mask = target[row["next_observation"]], np.array(row["next_mask"])
        if munchausen:
            return 0.03 * np.logaddexp.reduce(values[mask] / 0.03)
        preferences = online[row["next_observation"]] if double else values
        return values[np.where(mask, preferences, -np.inf).argmax()]

    returns, earned = [], 0.0
    for k, row in enumerate(rows):
        if k and cut_traces and not row["is_greedy"]:
            break
        earned += gamma**k * row["reward"]
        returns.append(earned + (0 if row["terminated"] else gamma ** (k + 1) * value(row)))
        if row["terminated"] or row["truncated"]:
            break
    decay = 1 if trace_decay is None else trace_decay
    mixed = sum((1 - decay) * decay**k * each for k, each in enumerate(returns[:-1]))
    log = softmax_logs(target[rows[0]["observation"]], True)[rows[0]["action"]]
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
        "is_greedy": RARELY.map(lambda rare: not rare),
        "next_observation": st.integers(0, 3),
        "next_mask": st.lists(st.booleans(), min_size=3, max_size=3).filter(any),
    }
)


def steps_of(rows):
    return trajectory(**{name: [row[name] for row in rows] for name in rows[0]})


@pytest.mark.parametrize(
    "rule",
    [
        NStep(1),
        NStep(4, double=True),
        NStep(10, cut_traces=True),
        NStep(4, munchausen=True),
        Lambda(4, trace_decay=0.6),
        Lambda(4, trace_decay=0.6, double=True, cut_traces=True),
        Lambda(4, trace_decay=0.6, munchausen=True, cut_traces=True),
    ],
)
@given(rows=st.lists(ROW, min_size=12, max_size=12), seed=st.integers(0, 999))
@pytest.mark.usefixtures("full_precision")
def test_targets_agree_with_a_naive_oracle(rows, seed, rule):
    target, online = np.random.default_rng(seed).normal(size=(2, 4, 3))
    switches = (rule.double, rule.munchausen, getattr(rule, "trace_decay", None), rule.cut_traces)
    windows = (rows[t : t + rule.n] for t in range(13 - rule.n))
    expected = [naive_target(window, target, online, 0.9, *switches) for window in windows]
    assert targets_of(rule, steps_of(rows), target, online) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(
    ("second_step", "mask", "expected"),
    [
        ({"action": [0, 1]}, [1, 1], 1 + 0.5 * (4 + 0.8 * (2 + 0.5 * 10 - 4))),
        ({"action": [0, 0]}, [1, 1], 1 + 0.5 * 4),  # not greedy, so the trace is cut
        ({"action": [0, 0]}, [1, 0], 1 + 0.5 * (3 + 0.8 * (2 + 0.5 * 10 - 3))),
        ({"action": [0, 1], "terminated": [0, 1]}, [1, 1], 1 + 0.5 * (4 + 0.8 * (2 - 4))),
        ({"action": [0, 1], "truncated": [1, 0]}, [1, 1], 1 + 0.5 * 4),
        ({"action": [0, 1], "terminated": [1, 0]}, [1, 1], 1),
    ],
)
def test_retrace_without_a_core_follows_only_greedy_legal_actions(second_step, mask, expected):
    steps = trajectory([1, 2], next_observation=[0, 1], next_mask=[mask, [1, 1]], **second_step)
    found = targets_of(Retrace(2, trace_decay=0.8), steps, [[3, 4], [10, 0]], gamma=0.5)
    assert found == pytest.approx([expected])


def test_retrace_with_munchausen_corrects_nothing_where_values_are_already_right():
    """Two tied actions in state 0 each end the episode, so Q = r + α τ ln ½ there."""
    bonus, entropy = 0.9 * 0.03 * np.log(0.5), 0.03 * np.log(2)
    steps = trajectory([0, 1], terminated=[0, 1])
    rule = Retrace(2, trace_decay=1.0, munchausen=True)
    found = targets_of(rule, steps, [[1 + bonus] * 2], gamma=1.0)
    assert found == pytest.approx([bonus + (1 + bonus + entropy)], abs=1e-5)


def test_a_target_network_is_copied_on_time_or_follows_softly():
    steps = np.arange(0, 400, 100)[:, None]
    timeline = Timeline(steps, steps[:, 0] + 100, *[None] * 7)
    assert TargetNetwork(200).step_size(timeline).tolist() == [False, True, False, True]
    assert TargetNetwork(200, "soft").step_size(timeline) == pytest.approx(1 - np.exp(-0.5))
