import numpy as np
import pytest
from probes import trajectory

from qwell.maths import planning


def test_a_slow_contraction_settles_early_and_illegal_actions_are_ignored():
    reward = np.array([[1.0], [-np.inf]])
    sweeps = planning.value_iteration(np.ones((2, 1)), reward, 0.999, np.zeros(1), most=100)
    assert sweeps.settled
    assert sweeps.q.ravel() == pytest.approx([1000, -np.inf])


def test_only_whole_numbers_make_a_table():
    steps = trajectory([0, 0], observation=[-1, 2], next_observation=[2, 3])
    steps = steps._replace(observation=steps.observation[:, 0])
    steps = steps._replace(next_observation=steps.next_observation[:, 0])
    lowest, sizes = planning.whole_range(steps)
    assert planning.state_numbers(steps.observation, lowest, sizes).tolist() == [0, 3]
    assert sizes == (5,)
    assert planning.whole_range(steps._replace(observation=steps.observation + 0.5)) is None
