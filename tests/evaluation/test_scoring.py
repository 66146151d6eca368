import pytest
from simulators import Simulator

from qwell.envs.task import Task
from qwell.evaluation.scoring import constant_scores, score_on


def test_a_function_and_the_constant_baselines_meet_the_same_episodes():
    with Task(Simulator) as task:
        rule = score_on(task, lambda _: 1, episodes=4, seed=3)
        other_seed = score_on(task, lambda _: 1, episodes=4, seed=4)
        constants = constant_scores(task, episodes=4, seed=3, cap=100)
    assert rule.returns.tolist() == constants["1"].returns.tolist() != other_seed.returns.tolist()
    assert rule.returns - constants["0"].returns == pytest.approx([10] * 4)


def test_every_step_is_shown_to_a_watcher():
    records = []
    with Task(Simulator) as task:
        score_on(task, lambda _: 1, episodes=2, seed=0, watch=records.append)
    assert [record.episodes.item() for record in records] == [0] * 10 + [1] * 10
