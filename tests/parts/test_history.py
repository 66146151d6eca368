import numpy as np
import pytest
from hard_cases import Cue, Haystack
from hypothesis import given, settings
from hypothesis import strategies as st
from probes import stored, training_of

import qwell
from qwell import parts, presets
from qwell.parts.history import SUM_DECAY, SUMMARIES, History


def summaries_after(name, readings, actions, rewards):
    history = History((name,), categories=(0,), actions=2)
    kept = np.full((1, history.size), 99, np.float32)  # an earlier episode's, which must not show
    for time, step in enumerate(zip(readings, actions, rewards, strict=True)):
        reading, action, reward = (np.float32([each]) for each in step)
        is_first = np.array([time == 0])
        kept = history.advance(kept, np.float32([10]), reading[None], is_first, action, reward)
    return np.asarray(kept)[0]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("first", [3]),
        ("latest", [-2]),
        ("sum", [3 * SUM_DECAY**2 - 2 * SUM_DECAY, 1, SUM_DECAY]),
        ("change", [0, 2, 1, 0]),
        ("recent", [0, 1, 0, -2, 0, 1, 3, 0, 0, *[0] * 6]),
        ("rewards", [7, 0, 1, 0, 7, 4.5, 1, 0.9, 7, 5 * SUM_DECAY, 1, SUM_DECAY]),
    ],
)
def test_each_summary_holds_what_it_says(name, expected):
    found = summaries_after(name, [13, 8, 10], actions=[1, 1, 0], rewards=[9, 5, 7])
    np.testing.assert_allclose(found, expected, rtol=1e-5)


@settings(max_examples=5)
@given(st.lists(st.floats(-100, 100), min_size=1, max_size=6))
def test_a_trace_is_a_moving_average(readings):
    zeros = [0] * len(readings)
    weights = 0.3 * 0.7 ** np.arange(len(readings))[::-1]
    found = summaries_after("traces", readings, zeros, zeros)[0]
    assert found == pytest.approx(weights @ (np.array(readings) - 10), abs=1e-3)


def test_replay_holds_the_summaries_that_acting_had():
    training = training_of(Haystack, history=list(SUMMARIES), steps=200, envs=2, hidden=4)
    training.run()
    steps = stored(training)
    goes_on = ~steps.is_last[:-1]
    np.testing.assert_allclose(
        steps.next_observation[:-1][goes_on], steps.observation[1:][goes_on], atol=1e-5
    )
    starts = steps.observation[1:][~goes_on]
    usual = training.state.learner.parameters["usual"]
    np.testing.assert_allclose(starts[:, 20:40], starts[:, :20] - usual, atol=1e-6)
    assert "rewards" in training.agent().parameters


def test_it_cannot_join_another_memory():
    with pytest.raises(qwell.InputError, match="history cannot be used with recurrent"):
        qwell.train(Cue, history="sum", recurrent=True)
    with pytest.raises(qwell.InputError, match="History cannot be used with a core"):
        qwell.algorithms.QLearning(network=presets.r2d2().network, history=parts.History())
    with pytest.raises(qwell.InputError, match="first, latest, sum"):
        qwell.train(Cue, history="all")


def test_products_add_up_each_pair_once():
    history = History(("products",), categories=(0, 0), actions=2)
    kept, zeros = np.zeros((1, history.size), np.float32), np.zeros(1, np.float32)
    for step, row in enumerate(np.float32([[1, 2], [3, -1]])):
        kept = history.advance(kept, np.zeros(2), row[None], np.array([step == 0]), zeros, zeros)
    assert kept[0].tolist() == pytest.approx([10, -1, 5], abs=0.01)
