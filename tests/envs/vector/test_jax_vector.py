import numpy as np
from probes import JaxFork

from qwell.envs.layout.rows import REWARD, SKIP, truncated
from qwell.envs.task import Task


def rewards_by_seed(task, seeds):
    """Of the gamble in state 1, which pays one time in four."""
    envs = task.make_vector_env(len(seeds))
    outcomes = np.zeros((len(seeds), task.layout.outcome_width))
    envs.reset(seeds)
    rewards = []
    for action in [0, 2] * 20:
        envs.step([action] * len(seeds), outcomes)
        rewards.append(outcomes[:, REWARD].tolist())
    return dict(zip(seeds, zip(*rewards, strict=True), strict=True))


def test_a_seed_gives_the_same_episodes_whatever_runs_beside_it():
    task = Task(JaxFork)
    one, other = rewards_by_seed(task, [1, 2]), rewards_by_seed(task, [3, 1])
    assert one[1] == other[1] != one[2]


def test_a_time_limit_truncates_and_a_skipped_env_stands_still():
    task = Task(JaxFork, max_episode_steps=1)
    envs = task.make_vector_env(2)
    outcomes = np.zeros((2, task.layout.outcome_width))
    envs.reset([0, 1])
    envs.step([0, SKIP], outcomes, restart=False)
    assert truncated(outcomes).tolist() == [1, 0]
    assert envs.views[:, 0].tolist() == [1, 0]
