"""From what a user gave, in keywords and files, to a task and a config."""

import contextlib
import math
import os
import re
from collections.abc import Iterable, Mapping
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from qwell.config import (
    ENV_ARGUMENTS,
    FIELDS,
    TASK_SETTINGS,
    UNRECORDED,
    Config,
    checked,
    code_name,
    is_code,
    is_neutral,
    is_whole_run,
    unused_in,
)
from qwell.envs import sources
from qwell.envs.task import Task
from qwell.errors import InputError
from qwell.evaluation.collect import rewards_random_play, sample_of
from qwell.presets import image_settings, resolving
from qwell.presets.traits import Traits
from qwell.presets.translation import GivenAlgorithm
from qwell.storage.settings_file import read_with_version
from qwell.system import runtime

MOST_MASKED_ACTIONS = 64
MOST_JOINT_FOR_AUTO = 256  # combinations


def _file_settings(file: str | os.PathLike[str]) -> dict[str, Any]:
    table, version = read_with_version(file)
    stored = checked(table)
    if version <= 2 and not is_whole_run(stored):  # an old best.toml lists unused settings too
        unused = resolving.ineffective(stored, Traits(step_bytes=1))
        return {name: value for name, value in stored.items() if name not in unused}
    return stored


def gather(file: str | os.PathLike[str] | None, keywords: Mapping[str, Any]) -> dict[str, Any]:
    """Keywords over a file's settings. Code that only the file names is refused, not imported."""
    given, stored = checked(keywords), _file_settings(file) if file else {}
    algos = (stored.get("algo"), given.get("algo", stored.get("algo")))
    are_code = all(is_code("algo", each) for each in algos)
    if "learner" in stored and algos[0] != algos[1] and not are_code:
        raise InputError(
            f"{file} spells out every part of {stored.get('algo')}, which would override those of "
            f"{given['algo']}. Give a file with only the settings that you want to keep."
        )
    if given.keys() & {"steps", "episodes"}:
        stored = {
            name: value for name, value in stored.items() if name not in ("steps", "episodes")
        }
    if is_whole_run(stored):  # switching off a part of it takes that part's settings along
        silenced = unused_in(stored | given) - unused_in(stored)
        stored = {name: value for name, value in stored.items() if name not in silenced}
    if "eval_env" in stored and "eval_env" not in given:
        _require_no_code(stored["eval_env"], "The evaluation environment", "--eval-env")
    for name, value in stored.items():
        if name not in given and FIELDS[name].metadata["code"] and is_code(name, value):
            raise InputError(
                f"{file} uses its own {name}, {value}. Qwell runs no code that only a file names: "
                f"give it again, as {name}=... or --{name} file.py:Name."
            )
    if stored.get("ray", "local") != "local" and "ray" not in given:
        raise InputError(
            f"{file} names a Ray cluster, {stored['ray']}, and joining one lets it run code here. "
            "If you trust it, name it yourself, with --ray."
        )
    for name in ENV_ARGUMENTS:
        if name not in given:
            require_recorded(stored.get(name), name)
    return stored | given


def gather_again(file: Path, changes: Mapping[str, Any]) -> dict[str, Any]:
    """A stored run's settings, with the changes that it is resumed with."""
    given, changed = gather(file, changes), checked(changes).keys()
    if changed & {"steps", "episodes"} and "stop_at" not in changed:
        given.pop("stop_at", None)  # or a run that had got there would stop again at once
    return given


def require_recorded(env_args: Mapping[str, Any] | None, name: str = "env_args") -> None:
    if found := UNRECORDED.search(
        " ".join(v for v in (env_args or {}).values() if isinstance(v, str))
    ):
        raise InputError(f"{name} held an object, {found[0]}. Give {name} again.")


def environment(given: object, recorded: str | None) -> object:
    """The given environment, or else the recorded one if making it runs no code that it names."""
    if given is not None:
        return given
    if recorded is None:
        raise InputError("No environment is named. Give one, such as CartPole-v1.")
    _require_no_code(recorded, "The environment", "--env")
    return recorded


def _require_no_code(recorded: str, role: str, flag: str) -> None:
    if sources.names_code(recorded):
        example = "file.py:Name" if UNRECORDED.fullmatch(recorded) else recorded
        raise InputError(
            f"{role} is code, {recorded}, and Qwell runs no code that only a file names. "
            f"If you trust it, name it yourself: {flag} {example}"
        )


def open_task(
    env: object, given: Mapping[str, Any], *, to_train: bool = True, may_self_play: bool = True
) -> Task:
    """The task to train on, with the one to evaluate on as its `held_out` if that is another."""
    source = environment(env, given.get("env"))
    stated = with_code_loaded(given)
    if isinstance(stated.get("algo"), GivenAlgorithm):
        stated = stated["algo"].settings | stated
    names = (*TASK_SETTINGS, "goal", "envs", "steps")
    settings: dict[str, Any] = {name: stated.get(name) for name in names}
    del settings["env_args"]
    settings |= image_settings.preprocessing_settings(stated, runtime.has_accelerator)
    settings["features"] = stated.get("features")
    if to_train and resolving.prefers_factored_actions(given):
        settings["most_joint"] = MOST_JOINT_FOR_AUTO
    if "opponent" in given or (to_train and may_self_play):  # a task's own default is random play
        settings["opponent"] = given.get("opponent")
    with contextlib.ExitStack() as on_error:
        task = on_error.enter_context(task_with(source, env_args=given.get("env_args"), **settings))
        task.rename(given.get("observation_names"), given.get("action_names"))
        if given.keys() & {"eval_env", "eval_env_args"}:
            if task.is_disturbed_by(partial(_open_held_out, task, source, given, settings)):
                raise InputError(
                    "Making the evaluation environment changed the one to train on, as when they "
                    "share a global state, so nothing would be held out. Train without it, and "
                    "then score the run with `qwell eval --env` or `--env-args`."
                )
            assert task.held_out is not None
            _require_suitable(task, task.held_out)
        on_error.pop_all()
    return task


def task_with(source: object, **settings: Any) -> Task:
    """A `Task`, whose `opponent` is here as the user gave it."""
    if (opponent := settings.get("opponent")) is not None:
        from qwell.evaluation.opponents import opponent_from

        settings["opponent"] = opponent_from(opponent)
    task = Task(source, **settings)
    if opponent is not None and not task.game:
        task.close()
        raise InputError(f"{task.name} is not a game of several players. Leave opponent unset.")
    return task


def evaluation_environment(env: object, given: Mapping[str, Any]) -> tuple[Any, dict[str, Any]]:
    """The environment to score on, and its arguments."""
    arguments = given.get("eval_env_args", {})
    if "eval_env" in given:
        return given["eval_env"], arguments
    return env, given.get("env_args", {}) | arguments


def _open_held_out(
    task: Task, source: object, given: Mapping[str, Any], settings: Mapping[str, Any]
) -> None:
    held_out, arguments = evaluation_environment(source, given)
    if sources.is_instance(held_out) and held_out is source:
        raise InputError(
            "One instance cannot serve both training and held-out evaluation. Give another as "
            "eval_env, or give the environment's class with eval_env_args."
        )
    try:
        task.held_out = task_with(held_out, env_args=arguments, **settings)
        task.on_close(task.held_out.close)
        task.held_out.names = task.names
    except InputError as error:
        reason = re.sub(r"\benv([_-])args", r"eval\1env\1args", str(error))
        raise InputError(f"The evaluation environment cannot be opened. {reason}") from error
    except Exception as error:  # the simulator's own, such as for a licence that is in use
        raise InputError(
            f"The evaluation environment cannot be made beside the one to train on: {error!r}. If "
            "only one may exist, train without it, and then use `qwell eval --env`."
        ) from error


def _require_suitable(task: Task, held_out: Task) -> None:
    ours, theirs = task.layout, held_out.layout
    if not ours.suits(theirs) or ours.actions.count != theirs.actions.count:
        raise InputError(
            f"Training sees {ours.observations.space} and acts in {ours.actions.space}, but the "
            f"evaluation environment, {held_out.name}, has {theirs.observations.space} and "
            f"{theirs.actions.space}. Give an eval_env and eval_env_args with the same spaces."
        )
    if ours.masked != theirs.masked:
        raise InputError(
            f"The evaluation environment, {held_out.name}, gives {'no' if ours.masked else 'an'} "
            "action mask, unlike the one trained on. Give an eval_env that masks as it does."
        )


def with_code_loaded(given: Mapping[str, Any]) -> dict[str, Any]:
    loaded = dict(given)
    for name, value in given.items():
        if not (FIELDS[name].metadata["code"] and is_code(name, value)):
            continue
        if isinstance(value, str):
            loaded[name] = sources.load_object(value)
        if name == "algo" and not isinstance(value, GivenAlgorithm):
            loaded[name] = GivenAlgorithm(loaded[name], code_name(value))
    return loaded


def config_for(
    task: Task, given: Mapping[str, Any], defaults: Mapping[str, Any] | None = None
) -> Config:
    """`defaults` are a command's own, which go over the preset's."""
    for name in given.keys() & {"seeds", "ray"}:
        raise InputError(f"{name} is for train, compare, ablate and tune. Leave it out here.")
    if given.get("actors") and task.is_given:
        raise InputError(
            "actors need environments of their own, and an instance or a vector environment is "
            "never copied. Give the class or the id of a single environment."
        )
    recorded: dict[str, Any] = {
        "env": task.name,
        "env_args": task.env_args,
        "goal": task.layout.goal,
    }
    recorded["picture_size"] = task.layout.observations.picture_size
    if task.layout.actions.is_factored:
        recorded["factored"] = True
    if task.held_out and "eval_env" in given:
        recorded |= {"eval_env": task.held_out.name, "eval_env_args": task.held_out.env_args}
    atari = task.adapter.preprocessing
    recorded["life_loss"] = atari.life_loss if atari else None
    for name in given.keys() & {"picture_size", "life_loss"}:
        if recorded[name] is None and not is_neutral(name, given[name]):
            raise InputError(f"{name} does not apply to {task.name}. Leave it unset.")
    defaults = {**(defaults or {}), **recorded}
    own = {name: value for name, value in with_code_loaded(given).items() if name not in recorded}
    config = resolving.resolve(own, _traits(task, defaults | own), defaults)
    if task.game and task.game.is_self_play:
        from qwell.presets.games import require_suits_self_play

        require_suits_self_play(config, task.game)
    return config


def settings_of_variants(
    task: Task,
    shared: Mapping[str, Any],
    variants: Mapping[str, Mapping[str, Any]],
    is_new: bool = True,
) -> dict[str, dict[str, Any]]:
    """Each variant's settings, with the shared ones that act on it.

    In a new study, a variant's own settings and those that act on no variant are left in, for
    `config_for` to refuse. A study that has begun cannot change its settings, so it keeps going.
    """
    merged = {name: checked({**shared, **changes}) for name, changes in variants.items()}
    automatic = [name for name, each in merged.items() if each.get("algo", "auto") == "auto"]
    asked = {
        k: v
        for each in (shared, *(merged[name] for name in automatic))
        for k, v in each.items()
        if not _asks_for_nothing(k, v)
    }
    # To measure a part, the variant without it needs the same learner as the one with it.
    for name in automatic:
        own = {**shared, **variants[name]}
        if parts := {
            k: asked[k] for k in own.keys() & asked.keys() if _asks_for_nothing(k, own[k])
        }:
            with_parts = merged[name] | parts
            merged[name]["learner"] = resolving.learner_for(with_parts, _traits(task, with_parts))
    unused = {
        name: resolving.ineffective(with_code_loaded(each), _traits(task, each)).keys()
        - (variants[name].keys() if is_new else set())
        for name, each in merged.items()
    }
    refused = set.intersection(*unused.values()) if is_new else set()
    return {
        name: {k: v for k, v in each.items() if k not in unused[name] - refused}
        for name, each in merged.items()
    }


def unused_by_all(task: Task, configs: Iterable[Config]) -> set[str]:
    """The settings that act on none of these runs."""
    unused = set(FIELDS)
    for config in configs:
        unmet = _unmet_needs(task, task.compiled(config.twin) is not None)
        unused -= {name for name in FIELDS if config.uses(name) and name not in unmet}
    return unused


def _asks_for_nothing(name: str, value: object) -> bool:
    return value is None or is_neutral(name, value)


def _unmet_needs(task: Task, compiled: bool) -> dict[str, str]:
    needs = {}
    if not any(each.adapter.can_use_workers for each in (task, task.held_out) if each):
        needs["workers"] = (
            "a Python environment that can be copied, unlike an instance, a vector environment, "
            "a JAX environment or Atari"
        )
    if len(task.layout.actions.sizes) == 1:
        needs["factored"] = "an action of several parts"
    if not task.layout.actions.is_factored:
        needs["autoregressive"] = "factored actions"
    if compiled:
        needs["overlap"] = "an environment that is stepped in Python, not compiled or on a twin"
    return needs


def _traits(task: Task, given: Mapping[str, Any]) -> Traits:
    @cache
    def longest_episode() -> int:
        if task.time_limit:
            return task.time_limit
        ends = np.flatnonzero(sample_of(task, given.get("seed", 0)).is_last)
        return 3 * int(np.diff(ends, prepend=-1).max())

    layout, seen = task.layout, task.layout.observations
    compilable = task.compiled(twin=True) is not None
    compiled = task.compiled(given.get("twin", True)) is not None
    sizes = None if seen.is_visual or layout.actions.is_factored else seen.sizes
    cells = math.prod(sizes) * layout.actions.count if sizes else None
    if layout.masked and not compilable and layout.actions.count > MOST_MASKED_ACTIONS:
        cells = None  # `counts` keeps a state apart for each mask that it has had
    return Traits(
        step_bytes=layout.step_bytes(),
        width=layout.width,
        table_cells=cells,
        single_index=bool(cells and sizes and len(sizes) == 1 and seen.categories[0]),
        fixed_num_envs=task.fixed_num_envs,
        compilable=compilable,
        compiled=compiled,
        longest_episode=longest_episode,
        rewards_random_play=lambda: rewards_random_play(task),
        frame_step_bytes=layout.step_bytes(as_frames=True),
        image_side=max(each.side for each in seen.images)
        if seen.is_visual and not task.game
        else 0,
        factored=layout.actions.is_factored,
        continuous=layout.actions.is_continuous,
        atari=task.adapter.preprocessing is not None,
        accelerator=seen.is_visual and runtime.has_accelerator(),
        game=task.game,
        has_few_positions=task.adapter.has_few_positions,
        unmet_needs=_unmet_needs(task, compiled),
    )
