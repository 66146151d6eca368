"""Policies too simple to learn, to measure a score against."""

from typing import Any

import numpy as np

from qwell.envs.layout.rows import Layout
from qwell.envs.task import Task
from qwell.evaluation.episodes import Policy, episode_seeds, play
from qwell.score import Score
from qwell.types import Array

MOST_CONSTANTS = 10


def _constant(layout: Layout, action: int) -> Policy:
    """Where the action is illegal, it takes the first that is not."""

    def choose(views: Array, tick: int, rewards: Array) -> tuple[Array, Array]:
        actions = np.full(len(views), action)
        if layout.masked:
            masks = views[:, layout.width :]
            actions = np.where(masks[:, action], actions, masks.argmax(-1))
        return actions, np.full(len(views), np.nan)

    return choose


def constant_policies(layout: Layout) -> dict[str, Policy]:
    """For each action, or for ten spread evenly among many."""
    count = layout.actions.count
    actions = np.linspace(0, count - 1, min(count, MOST_CONSTANTS)).astype(int)
    return {str(layout.actions.element(each)): _constant(layout, each) for each in actions}


def constant_scores(task: Task, episodes: int, seed: Any, cap: int) -> dict[str, Score]:
    copies, seeds = task.make_vector_env(min(episodes, 20)), episode_seeds(seed, episodes)
    choosers = constant_policies(task.layout).items()
    return {name: play(copies, task.layout, each, seeds, cap, 1.0) for name, each in choosers}
