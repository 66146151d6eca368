import numpy as np
import pytest

from qwell.envs.task import Task
from qwell.evaluation.evaluators import CompiledEvaluator, HostEvaluator
from qwell.system import runtime

DOWN, RIGHT = 1, 2
INTO_A_HOLE, ALONG_THE_TOP = (np.eye(4, dtype=np.float32)[each] for each in (DOWN, RIGHT))


def constant(parameters, observation):
    return 0 * observation[:, :1] + parameters["values"]


@pytest.mark.parametrize("is_compiled", [False, True])
@pytest.mark.parametrize(
    ("values", "cap", "expected"),
    [
        (INTO_A_HOLE, 100, (3, False, False)),
        (ALONG_THE_TOP, 100, (8, True, False)),
        (ALONG_THE_TOP, 5, (5, True, True)),
    ],
)
def test_both_evaluators_tell_the_endings_apart(is_compiled, values, cap, expected):
    with Task("FrozenLake-v1", {"is_slippery": False}, max_episode_steps=8) as task:
        if is_compiled:
            evaluator = CompiledEvaluator(task.twin, task.time_limit, runtime.host())
        else:
            evaluator = HostEvaluator(task.make_vector_env(2), task, task.layout)
        score = evaluator(constant, {"values": values}, 3, 0, cap, 0.9)
    assert list(zip(score.lengths, score.truncated, score.capped, strict=True)) == [expected] * 3
    assert score.predicted.tolist() == [1] * 3
