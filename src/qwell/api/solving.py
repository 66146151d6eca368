"""Exact values, for a task whose transitions are known."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from qwell.agent import Agent, Origin
from qwell.engine.settings import gather, open_task
from qwell.envs.known import listed_model
from qwell.envs.model import Model
from qwell.envs.task import Task
from qwell.errors import InputError
from qwell.evaluation.collect import random_play
from qwell.models.linear import table_of
from qwell.score import standard_error
from qwell.storage.run_folder import AGENT_FILE, require_unused

CHECKED_STEPS = 1000


def _require_faithful(task: Task, model: Model) -> None:
    """Play a little, since the exact answer to the wrong model would be believed."""
    task.layout.observations.require_bounds()
    steps, first = random_play(task, task.first_env(), CHECKED_STEPS, 0), model.first_outcomes()
    here, there = map(task.layout.observations.states, (steps.observation, steps.next_observation))
    surprises = steps.reward.copy()
    for index, state in enumerate(here):
        pair = state * model.actions + steps.action[index]
        listed = model.outcomes[first[pair] : first[pair + 1]]
        both_end = listed["ends"] & (steps.terminated[index] == 1)
        matching = listed[both_end | (listed["next"] == there[index])]
        if not len(matching):
            raise InputError(
                f"step went from state {state} to {there[index]} on action {steps.action[index]}, "
                "which P does not allow. Make them agree, or learn with `qwell train`."
            )
        surprises[index] -= np.average(matching["reward"], weights=matching["probability"])
    # P may list a random reward by its mean, so only a steady difference counts.
    if abs(surprises.mean()) > 4 * standard_error(surprises) + 1e-6 * np.abs(steps.reward).max():
        raise InputError(
            f"step pays {surprises.mean():+.3g} a step more than P lists. Make them agree, or "
            "learn with `qwell train`."
        )


def exact_agent(task: Task, gamma: float, origin: Origin) -> Agent:
    seen = task.layout.observations
    if (model := listed_model(task.env, task.layout)) is None or seen.sizes is None:
        raise InputError(
            f"{task.name} has no known model: solving needs its transitions in P[state][action], "
            "with no wrapper that changes them. Learn it with `qwell train` instead."
        )
    _require_faithful(task, model)
    values = model.action_values(gamma)
    values[np.isinf(values).all(-1)] = 0  # where an episode ends, nothing more is to be had
    return Agent(*table_of(values, seen.low, seen.sizes), task.layout, origin)


def solve(
    env: Any, gamma: float = 0.99, *, out: str | os.PathLike[str] | None = None, **settings: Any
) -> Agent:
    """The optimal values and policy, by value iteration. Time limits are left out, as in training.

    Args:
        env: As for `train`. It must have Gymnasium's `P`, as built-in ones and reward matrices do.
        gamma: The discount.
        out: A new folder to save the agent in.
        **settings: `env_args`, and `goal` for a reward matrix.
    """
    given = gather(None, settings | {"gamma": gamma})
    for name in given.keys() - {"gamma", "env_args", "goal", "max_episode_steps"}:
        raise InputError(f"{name} does not apply to solving. Leave it out.")
    if out is not None:
        require_unused(Path(out))
    with open_task(env, given) as task:
        recorded: tuple[Any, ...] = (task.name, task.env_args, given.get("max_episode_steps"))
        agent = exact_agent(task, given["gamma"], Origin("solve", given["gamma"], 0, *recorded))
    if out is not None:
        agent.save(Path(out) / AGENT_FILE)
    return agent
