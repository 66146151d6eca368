"""Policies too simple to learn, to measure a score against."""

from typing import Any

import numpy as np

from qwell.envs.layout.rows import Layout
from qwell.envs.task import Task
from qwell.loops.evaluate import Chooser, episode_seeds, play
from qwell.score import Score
from qwell.types import Array

MOST_CONSTANTS = 10


def constant_chooser(layout: Layout, action: int) -> Chooser:
    """Where the action is illegal, it takes the first that is not."""

    def choose(views: Array, tick: int, rewards: Array) -> tuple[Array, Array]:
        actions = np.full(len(views), action)
        if layout.masked:
            masks = views[:, layout.width :]
            actions = np.where(masks[:, action], actions, masks.argmax(-1))
        return actions, np.full(len(views), np.nan)

    return choose


def constant_scores(task: Task, episodes: int, seed: Any, cap: int) -> dict[str, Score]:
    """For each action, or for ten spread evenly among many."""
    layout, copies = task.layout, task.copies(min(episodes, 20))
    count, seeds = layout.actions.count, episode_seeds(seed, episodes)
    return {
        str(layout.actions.element(action)): play(
            copies, layout, constant_chooser(layout, action), seeds, cap, 1.0
        )
        for action in np.linspace(0, count - 1, min(count, MOST_CONSTANTS)).astype(int)
    }
