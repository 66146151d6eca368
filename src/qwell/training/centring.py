"""Finds the offsets of large observations by random play, or restores those of a stored run."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from qwell.envs.layout.offsets import LARGE
from qwell.envs.task import Task
from qwell.evaluation.collect import random_play
from qwell.storage import tensors
from qwell.types import Array

SAMPLE_STEPS = 50


def centre(task: Task, seed: int) -> None:
    """Call it before training. Only a task that starts with a large value is played for it."""
    seen = task.layout.observations
    if task.adapter.compiled_env or not seen.may_be_large.any():
        return
    env = task.first_env()
    env.reset([seed])
    if (np.abs(env.views[:, : seen.width]) >= LARGE)[:, seen.may_be_large].any():
        # One large value could be a sentinel in a column of small ones.
        steps = random_play(task, env, SAMPLE_STEPS, seed)
        rows = np.concatenate([steps.observation, steps.next_observation])
        set_offsets(task, seen.offsets_after(rows))


def set_offsets(task: Task, offsets: Array) -> None:
    """Call it before the task's environments are made."""
    task.adapter.set_offsets(offsets)
    task.again = partial(_with_offsets, task.again, offsets)
    if task.held_out:
        set_offsets(task.held_out, offsets)


def _with_offsets(make: Callable[[], Task], offsets: Array) -> Task:
    set_offsets(task := make(), offsets)
    return task


def restore_offsets(task: Task, checkpoint: Path) -> None:
    """A run goes on with the offsets that its replay and weights were made with."""
    offsets = tensors.read_record(checkpoint, "checkpoint")["layout"].get("offsets", 0.0)
    if np.size(offsets) in (1, task.layout.width):  # or loading the checkpoint will refuse the task
        set_offsets(task, offsets)
