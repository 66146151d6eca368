import numpy as np
import pytest
from gymnasium import spaces
from probes import Scripted
from simulators import Counted, Simulator

import qwell
from qwell.envs.task import Task


def paying(pay):
    return Scripted(
        lambda t, a: (0, pay[1] * 2 if a is not None else 0, True, False, {}), spaces.Discrete(1)
    )


@pytest.mark.parametrize("pay", [{1: 5.0}, (0, 5.0), {(3, 3): None, 1: 5}, np.array([0, 5.0])])
def test_env_args_keep_their_types_or_are_asked_for_again(pay):
    agent = qwell.train(paying, env_args={"pay": pay}, steps=100, out="run")
    assert qwell.evaluate(agent, paying, 1).mean == 10
    if isinstance(pay, np.ndarray):
        with pytest.raises(qwell.InputError, match="Give env_args again"):
            qwell.evaluate("run", paying)
        assert qwell.resume("run", env=paying, env_args={"pay": pay}).score.mean == 10
    else:
        assert qwell.load("run").origin.env_args == {"pay": pay}
        assert qwell.resume("run", env=paying).config.env_args == {"pay": pay}


def test_each_instance_gets_its_own_containers():
    def consuming(jobs):
        jobs["queue"].pop()
        return Simulator()

    jobs = {"queue": [1, 2]}
    task = Task(consuming, {"jobs": jobs})
    assert len(task.make_vector_env(3).views) == 3
    assert jobs == {"queue": [1, 2]}


@pytest.mark.parametrize(
    ("source", "env_args", "cause"),
    [
        ("CartPole-v9", None, "Did you mean CartPole-v1"),
        ("mine.py", None, "Say which class"),
        ("mine.py:Mine", None, "no Python file"),
        (Simulator(), {"length": 3}, "cannot change an instance"),
        (Counted, {"colour": 3}, "Check env_args"),
    ],
)
def test_a_source_that_cannot_be_made_is_refused(source, env_args, cause):
    with pytest.raises(qwell.InputError, match=cause):
        Task(source, env_args)
