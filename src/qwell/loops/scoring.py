"""An agent's score on a task, or a plain function's."""

from collections.abc import Callable
from typing import Any

from qwell.agent import Agent
from qwell.envs.task import Task
from qwell.loops import evaluate as playing
from qwell.score import Score

MOST_COPIES = 25


def score_on(
    task: Task,
    policy: Agent | Callable[[Any], Any],
    episodes: int,
    seed: Any,
    workers: int | None = None,
    watch: Callable[[playing.Tick], None] | None = None,
) -> Score:
    layout, cap = task.layout, task.time_limit or playing.LONGEST_EPISODE
    seeds = playing.episode_seeds(seed, episodes)
    if not isinstance(policy, Agent):
        copy, choose = task.copies(1), playing.FunctionChooser(policy, layout)
        return playing.play(copy, layout, choose, seeds, cap, 1.0, wave=1, watch=watch)
    copies = task.copies(min(episodes, task.wave(MOST_COPIES)), workers)
    greedy = playing.GreedyChooser(policy.q, policy.parameters, layout, policy.layout)
    return playing.play(copies, layout, greedy, seeds, cap, policy.origin.gamma, watch=watch)
