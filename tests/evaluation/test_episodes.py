import numpy as np
import pytest
from probes import Scripted
from simulators import OwnStream, Simulator

import qwell
from qwell.envs.task import Task
from qwell.evaluation.episodes import episode_seeds, play, play_independent


def first_action(views, time, rewards):
    return np.zeros(len(views), int), np.full(len(views), 7.0 + time)


def played(env, num_envs=1, cap=100, episodes=1):
    with Task(env) as task:
        envs, seeds = task.make_vector_env(num_envs), episode_seeds(0, episodes)
        return play(envs, task.layout, first_action, seeds, cap, gamma=0.5)


@pytest.mark.parametrize(
    ("terminated", "truncated", "expected"),
    [(True, False, (False, False)), (False, True, (True, False)), (False, False, (True, True))],
)
def test_a_score_says_how_each_episode_ended(terminated, truncated, expected):
    def script(age, _):
        return [0], 1, terminated and age == 3, truncated and age == 3, {}

    score = played(Scripted(script), cap=3)
    assert (score.truncated[0], score.capped[0]) == expected
    assert (score.returns[0], score.discounted[0], score.lengths[0]) == (3, 1.75, 3)
    assert score.predicted[0] == 7


def test_a_seed_gives_one_episode_however_many_are_played_at_once():
    alone, together = (played(Simulator, num_envs, episodes=5) for num_envs in (1, 3))
    assert alone.returns.tolist() == together.returns.tolist()
    assert together.distinct == 5


def test_instances_that_repeat_each_other_take_turns():
    with Task(OwnStream) as task:
        envs, seeds = task.make_vector_env(3), episode_seeds(0, 6)
        assert play_independent(task, envs, first_action, seeds, 100, 1.0).distinct == 6


def test_a_bad_reward_is_refused_with_its_step():
    env = Scripted(lambda age, _: ([0], np.nan if age == 50 else 0, False, False, {}))
    with pytest.raises(
        qwell.InputError, match="step 50 of an evaluation episode, the reward is nan"
    ):
        played(env)
