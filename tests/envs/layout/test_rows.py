import numpy as np
import pytest
from probes import Scripted

import qwell
from qwell.envs.layout import rows

# An ordinary step, a terminal state, a time limit and a lost life.
DISCOUNTS, IS_LAST = [1, 0, 1, 0], [False, True, True, False]


def outcomes():
    packed = np.tile([7.0, *rows.ORDINARY_STEP], (4, 1))
    packed[1:, rows.DISCOUNT], packed[1:, rows.IS_LAST] = DISCOUNTS[1:], IS_LAST[1:]
    return packed


def test_only_a_last_step_is_terminated_or_truncated():
    assert rows.ended(outcomes()).tolist() == IS_LAST
    assert rows.terminated(outcomes()).tolist() == [False, True, False, False]
    assert rows.truncated(outcomes()).tolist() == [False, False, True, False]
    assert not rows.is_padding(outcomes()).any()
    assert rows.ended(rows.episode_over(2)).all()


def test_a_trajectory_says_what_its_rows_do():
    steps = rows.transitions(np.zeros((4, 1)), None, np.zeros(4), outcomes())
    assert (steps.discount.tolist(), steps.is_last.tolist()) == (DISCOUNTS, IS_LAST)
    assert steps.next_observation.tolist() == [[7]] * 4
    assert not steps.reward.any()


def test_the_mask_before_stands_in_for_a_blank_one():
    before, after = np.array([[1, 0], [1, 0]], bool), np.array([[0, 1], [0, 0]], bool)
    assert rows.known_mask(after, before).tolist() == [[False, True], [True, False]]


def test_a_vector_reward_needs_weights_and_the_agent_keeps_them():
    def make():
        return Scripted(lambda t, a: ([0.0], np.array([a == 0, a == 1], float), True, False, {}))

    with pytest.raises(qwell.InputError, match=r"2 values.*reward_weights"):
        qwell.train(make, steps=500)
    qwell.train(make, steps=2000, reward_weights=[1, 3], out="run", report=False)
    qwell.resume("run", env=make, steps=3000, report=False)
    agent = qwell.load("run")
    assert agent.q_values([0.0]) == pytest.approx([1, 3], abs=0.1)
    assert qwell.evaluate(agent, make).mean == 3
    assert qwell.evaluate(lambda seen: 1, make, reward_weights=[1, 2]).mean == 2


def test_the_command_line_takes_a_weight_for_each_value(cli, tmp_path):
    (tmp_path / "two.py").write_text(
        "from probes import Scripted\n"
        "make = lambda: Scripted(lambda t, a: ([0.0], [2.0, 4.0], True, False, {}))"
    )
    assert cli("check two.py:make --reward-weights 1 -0.25 --json").json["random_return"] == 1
