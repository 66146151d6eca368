import pytest
from gymnasium.vector import SyncVectorEnv
from simulators import OwnStream, ProcessWide, Simulator

from qwell.envs import independence
from qwell.envs.independence import Dependence
from qwell.envs.task import Task

CASES = [(Simulator, None), (ProcessWide, Dependence.DISTURB), (OwnStream, Dependence.REPEAT)]


@pytest.mark.parametrize(("env", "expected"), CASES)
def test_two_instances_show_their_dependence(env, expected):
    first, second = Task(env()), Task(env())
    found = independence.between_instances(first.first_env(), second.first_env, first.layout, None)
    assert found is expected


@pytest.mark.parametrize(("env", "expected"), [CASES[0], CASES[2]])
def test_envs_that_step_together_show_their_dependence(env, expected):
    task = Task(SyncVectorEnv([env] * 2))
    assert independence.within_vector(task.first_env(), task.layout, None) is expected


def test_a_call_that_changes_the_episodes_is_noticed():
    task = Task(Simulator())
    assert not task.is_disturbed_by(lambda: None)
    assert task.is_disturbed_by(lambda: setattr(task.env, "length", 5))
