import numpy as np

from qwell.runners.interface import Played
from qwell.training.episode_counts import Finished, Unfinished, count_episodes


def test_episodes_run_on_across_iterations_and_padding_is_no_episode():
    reward = np.array([[1.0, 10], [2, 0], [4, 30]])
    is_last = np.array([[False, True], [True, True], [False, False]])
    is_padding = np.array([[False, False], [False, True], [False, False]])
    before = Unfinished(np.array([100.0, 0]), np.array([5, 0]))
    after, finished = count_episodes(before, Played(reward, is_last, is_padding, None))
    assert finished == Finished(episodes=2, total_return=113, longest=7)
    assert (after.reward.tolist(), after.length.tolist()) == ([4, 30], [1, 1])
