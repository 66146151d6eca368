"""Ways to look at what an environment or an agent produces."""

import numpy as np
import onnx
import onnxruntime

import qwell


def outcomes_of(task, actions, restart=True):
    """[time, column], from one environment that starts with seed 0."""
    envs = task.make_vector_env(1)
    outcomes = np.zeros((len(actions), 1, task.layout.outcome_width))
    envs.reset([0])
    for action, outcome in zip(actions, outcomes, strict=True):
        envs.step([action], outcome, restart)
    return outcomes[:, 0]


def exported(agent):
    qwell.export(agent, "agent.onnx")
    onnx.checker.check_model("agent.onnx", full_check=True)
    return onnxruntime.InferenceSession("agent.onnx")


def is_invalid(found):
    """For each row, whether all its values are NaN and its action is −1. Never only one."""
    flags = np.isnan(found[0]).all(-1)
    assert flags.tolist() == np.isnan(found[0]).any(-1).tolist() == (found[1] == -1).tolist()
    return flags.tolist()
