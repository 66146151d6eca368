"""An agent's score on a task, or a plain function's."""

import dataclasses
from collections.abc import Callable
from typing import Any

from qwell.agent import Agent
from qwell.envs.task import Task
from qwell.evaluation import episodes as playing
from qwell.evaluation.episodes import LONGEST_EPISODE
from qwell.score import Score, Tail

MOST_COPIES = 25


def score_on(
    task: Task,
    policy: Agent | Callable[[Any], Any],
    episodes: int,
    seed: Any,
    workers: int | None = None,
    watch: Callable[[playing.StepRecord], None] | None = None,
) -> Score:
    layout, cap = task.layout, task.time_limit or LONGEST_EPISODE
    seeds = playing.episode_seeds(seed, episodes)
    if not isinstance(policy, Agent):
        copy, choose = task.single_env(), playing.FunctionPolicy(policy, layout)
        return playing.play(copy, layout, choose, seeds, cap, 1.0, wave=1, watch=watch)
    count = min(episodes, task.wave(MOST_COPIES))
    copies = task.make_vector_env(count, workers) if count > 1 or workers else task.single_env()
    greedy = playing.GreedyPolicy(policy.q, policy.parameters, layout, policy.layout)
    gamma, tails = policy.origin.gamma, [Tail(*each) for each in policy.origin.tails]
    score = playing.play_independent(task, copies, greedy, seeds, cap, gamma, watch)
    return dataclasses.replace(score, tails=tails)
