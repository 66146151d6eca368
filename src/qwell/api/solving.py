"""Exact values, for a task whose transitions are known."""

from collections.abc import Mapping
from pathlib import Path
from typing import TypedDict, Unpack

import numpy as np

from qwell.agent import Agent, Origin
from qwell.config import FIELDS, without_unused
from qwell.config.keywords import EnvSource, PathLike
from qwell.engine.settings import gather, open_task
from qwell.envs.known import listed_model
from qwell.envs.model import Model
from qwell.envs.task import Task
from qwell.errors import InputError
from qwell.evaluation.collect import random_play
from qwell.q_functions.linear import table_of
from qwell.score import standard_error
from qwell.storage.run_folder import AGENT_FILE, require_unused

CHECKED_STEPS = 1000


class SolveSettings(TypedDict, total=False):
    env_args: Mapping[str, object] | str | None
    goal: str | None
    max_episode_steps: int | None


def _require_faithful(task: Task, model: Model) -> None:
    """Check `P` against some random play, since an exact answer to a wrong model would mislead."""
    task.layout.observations.require_bounds()
    steps = random_play(task, task.first_env(), CHECKED_STEPS, seed=0)
    states = task.layout.observations.states(steps.observation)
    next_states = task.layout.observations.states(steps.next_observation)
    first = model.first_outcomes()
    errors = steps.reward.copy()
    for index, state in enumerate(states):
        action, next_state = steps.action[index], next_states[index]
        pair = state * model.actions + action
        listed = model.outcomes[first[pair] : first[pair + 1]]
        both_end = listed["ends"] & (steps.terminated[index])
        matching = listed[both_end | (listed["next"] == next_state)]
        if not len(matching):
            raise InputError(
                f"step went from state {state} to {next_state} on action {action}, which P does "
                "not allow. Make them agree, or learn with `qwell train`."
            )
        errors[index] -= np.average(matching["reward"], weights=matching["probability"])
    # P may list a random reward by its mean, so only a steady difference counts.
    if abs(errors.mean()) > 4 * standard_error(errors) + 1e-6 * np.abs(steps.reward).max():
        raise InputError(
            f"step pays {errors.mean():+.3g} a step more than P lists. Make them agree, or "
            "learn with `qwell train`."
        )


def _optimal_agent(task: Task, origin: Origin) -> Agent:
    space = task.layout.observations
    model = listed_model(task.env, task.layout)
    if model is None or space.sizes is None:
        raise InputError(
            f"{task.name} has no known model: solving needs its transitions in P[state][action], "
            "with no wrapper that changes them. Learn it with `qwell train` instead."
        )
    _require_faithful(task, model)
    values = model.action_values(origin.gamma)
    values[np.isinf(values).all(-1)] = 0  # a terminal state has no legal action, and is worth 0
    return Agent(*table_of(values, space.low, space.sizes), task.layout, origin)


def solve(
    env: EnvSource,
    gamma: float = 0.99,
    *,
    out: PathLike | None = None,
    **settings: Unpack[SolveSettings],
) -> Agent:
    """The optimal values and policy, by value iteration. Time limits are left out, as in training.

    Args:
        env: As for `train`. It must have Gymnasium's `P`, as built-in ones and reward matrices do.
        gamma: The discount.
        out: A new folder to save the agent in.
        **settings: `env_args`, and `goal` for a reward matrix.

    Returns:
        An agent with exact values.
    """
    given = gather(None, {**settings, "gamma": gamma})
    given = without_unused(
        given, FIELDS.keys() - {"gamma", *SolveSettings.__annotations__}, "solving"
    )
    if out is not None:
        require_unused(Path(out))
    with open_task(env, given | {"factored": False}) as task:
        limit = given.get("max_episode_steps")
        arguments = dict(task.env_args) if task.env_args else None
        agent = _optimal_agent(
            task, Origin("solve", given["gamma"], 0, task.name, arguments, limit)
        )
    if out is not None:
        agent.save(Path(out) / AGENT_FILE)
    return agent
