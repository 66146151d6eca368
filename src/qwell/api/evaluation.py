"""Score an agent, or any function from observations to actions."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import gymnasium

from qwell.agent import Agent, Origin, load
from qwell.config import checked, is_code, last_name, name_of, storable
from qwell.config.keywords import EnvSource, PathLike
from qwell.engine import settings as user_settings
from qwell.envs import sources
from qwell.envs.task import Task
from qwell.errors import InputError
from qwell.evaluation.collect import Recorder
from qwell.evaluation.episode_policies import UserPolicy as UserPolicy
from qwell.evaluation.episode_policies import rule_from as rule_from
from qwell.evaluation.scoring import score_on
from qwell.score import Score
from qwell.training.centring import set_offsets


def _is_same_code(name: str, recorded: str | None) -> bool:
    """Whether the name is of the recorded class, factory or reward matrix, in whatever folder."""
    if sources.is_matrix(name):
        return Path(name).name == Path(recorded or "").name
    return sources.names_code(name) and last_name(name) == last_name(recorded or "")


def is_scored_task(task: Task, origin: Origin) -> bool:
    """Whether this is the task that the agent's run was scored on."""
    same = task.name == origin.env or _is_same_code(task.name, origin.env)
    arguments = storable(task.env_args) == storable(origin.env_args or None)
    return same and arguments and task.imposed_limit == origin.max_episode_steps


def task_for(
    agent: Agent, env: EnvSource, settings: Mapping[str, Any], *, plain: bool = False
) -> Task:
    """The environment to play an agent in.

    The `env_args` and the time limit of training carry over if `env` is None, or is the same code
    or file again. An id means the task as registered. A `plain` task is for a rule: it computes no
    features and resizes no images.
    """
    origin = agent.origin
    if origin.labels or origin.action_labels:
        raise InputError(
            "This agent's log held text, which cannot be matched with an environment's numbers. "
            "Evaluate a function that translates to and from its `act`."
        )
    source = user_settings.environment(env, origin.env)
    name = name_of(source)
    given = checked(settings)
    if env is None or _is_same_code(name, origin.env):
        given.setdefault("max_episode_steps", origin.max_episode_steps)
        given["envs"] = 1 if origin.one_instance else None
        if not sources.is_instance(source):
            given["env_args"] = (origin.env_args or {}) | given.get("env_args", {})
            user_settings.require_recorded(given["env_args"])
    given = agent.layout.settings() | given
    if origin.opponent and "opponent" not in given:
        if is_code("opponent", origin.opponent):
            raise InputError(
                f"The opponent is code, {origin.opponent}, and Qwell runs no code that only a file "
                "names. Give it again, or another, with --opponent."
            )
        given["opponent"] = origin.opponent
    if plain:
        return user_settings.task_with(source, **given)
    space = agent.layout.observations
    given |= {"features": space.function, "picture_size": space.picture_size}
    task = user_settings.task_with(source, **given)
    task.layout.require_order(origin.columns)
    if not agent.layout.suits(task.layout):
        theirs, ours = task.layout, agent.layout
        task.close()
        raise InputError(
            f"The agent sees {ours.observations.space} and acts in {ours.actions.space}, but "
            f"{name} has {theirs.observations.space} and {theirs.actions.space}. Give the "
            "environment, and the env_args, that it was trained on."
        )
    set_offsets(task, space.offsets)
    is_alike = agent.layout.actions.count == task.layout.actions.count
    task.rename(origin.observation_names, origin.action_names if is_alike else None)
    return task


def environment(agent: Agent | PathLike, env: EnvSource = None) -> gymnasium.Env[object, object]:
    """A new Gymnasium environment that gives what the agent takes, Atari's preprocessing included.

    `env` is as for `evaluate`.
    """
    return task_for(agent if isinstance(agent, Agent) else load(agent), env, {}).env


def evaluate(
    agent: Agent | UserPolicy | PathLike,
    env: EnvSource = None,
    episodes: int = 100,
    seed: int = 0,
    *,
    env_args: Mapping[str, object] | None = None,
    max_episode_steps: int | None = None,
    action_bins: int | None = None,
    factored: bool | None = None,
    reward_weights: Sequence[float] | None = None,
    goal: str | None = None,
    opponent: UserPolicy | PathLike | None = None,
    workers: int | None = None,
    record: PathLike | None = None,
) -> Score:
    """Play greedy episodes. The same seed gives every policy the same ones.

    Args:
        agent: An agent, the path of one, or any function from an observation to an action. A
            function's `reset` method, if it has one, is called before each episode, and a
            parameter named `mask` is given the legal actions.
        env: As for `train`. An agent's own is used if it is left out.
        episodes: How many to play. One that has no time limit is capped at 10,000 steps.
        seed: Decides the episodes.
        env_args: As for `train`, like the rest.
        opponent: In a game. Left out, it is the one trained against, or else random play.
        record: A new .csv or .parquet file to log the steps in, as `fit` reads them.

    Returns:
        A `Score`.
    """
    given = checked({"episodes": episodes, "seed": seed, "workers": workers})
    episodes, seed = given["episodes"], given["seed"]
    settings = {
        "env_args": env_args,
        "max_episode_steps": max_episode_steps,
        "action_bins": action_bins,
        "factored": factored,
        "reward_weights": reward_weights,
        "goal": goal,
        "opponent": opponent,
    }
    policy = load(agent) if isinstance(agent, str | os.PathLike) else agent
    if isinstance(policy, Agent):
        task = task_for(policy, env, settings)
    elif callable(policy):
        task = user_settings.task_with(user_settings.environment(env, None), **checked(settings))
    else:
        raise InputError(f"{agent!r:.80} is neither an agent nor a function of an observation.")
    with task:
        if record is None:
            return score_on(task, policy, episodes, seed, workers)
        from qwell.offline.logs import require_log_writer, write_log

        require_log_writer(Path(record))  # refuses a bad path before any episode is played
        recorder = Recorder(task.layout)
        score = score_on(task, policy, episodes, seed, workers, recorder)
        write_log(Path(record), recorder.steps(), task.layout)
        return score


def evaluate_rule(
    rule: UserPolicy | str,
    agent: Agent,
    env: EnvSource = None,
    episodes: int = 100,
    seed: int = 0,
    **settings: object,
) -> Score:
    """A rule's score on the very episodes that `evaluate` gives the agent."""
    given = checked({"episodes": episodes, "seed": seed})
    settings.pop("workers", None)  # a rule plays in one env
    with task_for(agent, env, settings, plain=True) as task:
        return score_on(task, rule_from(rule), given["episodes"], given["seed"])
