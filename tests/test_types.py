from probes import trajectory

from qwell.types import input_width


def test_only_a_last_step_is_terminated_or_truncated():
    steps = trajectory([0] * 4, discount=[1, 0, 1, 0], is_last=[False, True, True, False])
    assert steps.terminated.ravel().tolist() == [False, True, False, False]
    assert steps.truncated.ravel().tolist() == [False, False, True, False]


def test_a_category_takes_an_input_for_each_level():
    assert input_width((0, 5, 0)) == 7
