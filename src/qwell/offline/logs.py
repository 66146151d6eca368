"""Logged transitions: read from a table or a Minari data set, and written as a table."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium
import jax
import numpy as np
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec

from qwell.envs.layout.actions import MOST_ACTIONS, Actions
from qwell.envs.layout.observations import LARGEST_NUMBER, Observations
from qwell.envs.layout.rows import Layout
from qwell.errors import InputError, import_extra, suggestion
from qwell.loops.chunk import known_mask
from qwell.offline.columns import Table
from qwell.spreadsheet import tidy
from qwell.storage.outputs import LOG
from qwell.types import Array, Trajectory

REQUIRED = ("episode", "action", "reward", "terminated", "obs")
OPTIONAL = ("truncated", "next_obs", "mask", "next_mask")
VECTORS = ("obs", "next_obs", "mask", "next_mask")
OBSERVING_WRAPPERS = ("RecordEpisodeStatistics", "RecordVideo")  # they leave the task as it is


class Log(NamedTuple):
    steps: Trajectory  # along one axis, episode after episode
    layout: Layout
    env: str | None = None  # the id that it says it came from
    columns: list[str] | None = None  # the observation's
    env_args: dict[str, Any] | None = None  # where they differ from the registered ones
    max_episode_steps: int | None = None  # likewise


def read_log(source: str | os.PathLike[str], columns: Mapping[str, Any] | None = None) -> Log:
    """`columns` maps a role, such as `reward`, to the file's name for it, or to several."""
    path = Path(source)
    if path.is_file() or path.suffix.lower() in (".csv", ".tsv", ".parquet", ".pq"):
        return _from_table(path, columns or {})
    return _from_minari(path)


def _roles(table: Table, renamed: dict[str, list[str]]) -> dict[str, list[str]]:
    """The file's columns for each role that it has, in the file's order."""
    roles = {}
    for role in (*REQUIRED, *OPTIONAL):
        usual = [
            name
            for name in table.names
            if name == role or (role in VECTORS and name.startswith(f"{role}_"))
        ]
        names = renamed.get(role, usual)
        for name in (name for name in names or [role] if name not in table.names):
            if names or role in REQUIRED:
                raise InputError(
                    f"{table.path} has no column {name}, only {', '.join(table.names):.300}. Add "
                    f"it, or name yours: --columns {role}=NAME."
                )
        if names:
            roles[role] = names
    for now, then in (("obs", "next_obs"), ("mask", "next_mask")):
        twins = [f"next_{name}" for name in roles.get(now, ())]
        if then in roles and len(roles[then]) != len(twins):
            raise InputError(f"{table.path} needs as many {then} columns as {now} columns.")
        if sorted(roles.get(then, ())) == sorted(twins) != []:
            roles[then] = twins  # matched by name, whatever their order
    return roles


def _from_table(path: Path, columns: Mapping[str, Any]) -> Log:
    for role in columns.keys() - {*REQUIRED, *OPTIONAL}:
        known = (*REQUIRED, *OPTIONAL)
        advice = suggestion(role, known, f"Choose from {', '.join(known)}.")
        raise InputError(f"A log has no column for {role}.{advice}")
    renamed = {
        role: [tidy(name) for name in (names.split(",") if isinstance(names, str) else names)]
        for role, names in columns.items()
    }
    telling = {renamed.get(role, [role])[0] for role in REQUIRED}
    table = Table(path, lambda names: len(telling & set(names)) >= 2)
    roles = _roles(table, renamed)
    wanted = list(dict.fromkeys(name for names in roles.values() for name in names))
    read = table.read(wanted, label=roles["episode"][0])
    data = {role: np.hstack([read[name] for name in names]) for role, names in roles.items()}
    del read
    return _Assembly(table, roles, data).log()


class _Assembly:
    """Rows become transitions here, and any cell that one of them needs must be sound."""

    def __init__(self, table: Table, roles: dict[str, list[str]], data: dict[str, Array]) -> None:
        self._table, self._roles, self._data = table, roles, data

    def _take(self, role: str, rows: Array) -> Array:
        values = self._data[role][rows]
        sound, need = np.abs(values) < LARGEST_NUMBER, "a finite number"
        if role == "action":
            sound, need = sound & (values == np.floor(values)), "a whole number"
        elif role in ("terminated", "truncated", "mask", "next_mask"):
            sound, need = (values == 0) | (values == 1), "0 or 1"
        if not sound.all():
            row, column = np.argwhere(~sound)[0]
            names, value = self._roles[role], values[row, column]
            found = "is empty or NaN" if np.isnan(value) else f"holds {value:g}"
            place = self._table.row_name(int(rows[row]))
            name = names[min(column, len(names) - 1)]
            raise InputError(f"{place}, column {name}, {found}. It must be {need}.")
        return values if role in VECTORS else values[:, 0]

    def log(self) -> Log:
        data = self._data
        blank = np.all([np.isnan(values).all(-1) for values in data.values()], axis=0)
        rows = np.flatnonzero(~blank)
        rows = rows[np.argsort(self._take("episode", rows), kind="stable")]
        last = np.diff(data["episode"][rows, 0], append=-1) != 0
        # A closing row with no action is there only to give the last observation.
        closing = last & np.isnan(data["action"][rows, 0])
        terminated, truncated = np.zeros((2, len(rows)), bool)
        terminated[~closing] = self._take("terminated", rows[~closing])
        if "truncated" in data:
            truncated[~closing] = self._take("truncated", rows[~closing])
        stops = last | (truncated & ~np.roll(closing, -1))
        used = ~closing & (("next_obs" in data) | terminated | ~stops)
        if not used.any():
            raise InputError(f"{self._table.path} holds no whole transition. Log more steps.")
        here, following = rows[used], np.roll(rows, -1)[used]
        live = ~terminated[used]

        def both(role: str, known: Array) -> tuple[Array, Array]:
            now = self._take(role, here)
            then, given = now.copy(), f"next_{role}" in data
            known = live if given else known
            source = (f"next_{role}", here[known]) if given else (role, following[known])
            then[known] = self._take(*source)
            return now, then

        observation, next_observation = both("obs", live)
        mask = next_mask = None
        if "mask" in data:
            mask, next_mask = (flags > 0 for flags in both("mask", live & ~stops[used]))
        action = self._take("action", here).astype(np.int64)
        lowest = min(int(action.min()), 0)
        count = max(int(action.max()) - lowest + 1, 0 if mask is None else mask.shape[1])
        if count > MOST_ACTIONS or (mask is not None and mask.shape[1] != count):
            raise InputError(
                f"The actions in {self._table.path} run from {action.min()} to {action.max()}. "
                f"Number them from 0, up to {MOST_ACTIONS:,} and one for each mask column."
            )
        broken = stops | truncated | ~np.roll(used, -1)
        steps = Trajectory(
            observation=observation,
            mask=mask,
            action=(action - lowest).astype(np.int32),
            on_policy=np.zeros(len(here), bool),
            reward=self._take("reward", here).astype(np.float32),
            terminated=terminated[used].astype(np.float32),
            truncated=broken[used] & live,
            next_observation=next_observation,
            next_mask=known_mask(next_mask, mask),
        )
        seen = Observations(spaces.Box(-np.inf, np.inf, observation.shape[1:], np.float64))
        return Log(
            _centred(steps, seen),
            Layout(seen, Actions(spaces.Discrete(count, start=lowest)), mask is not None),
            None,
            self._roles["obs"],
        )


def _centred(steps: Trajectory, seen: Observations) -> Trajectory:
    """The steps in float32, once `seen` has the offsets that they call for."""
    both = (steps.observation, steps.next_observation)
    before = seen.offsets
    extremes = np.array([end for rows in both for end in (rows.min(0), rows.max(0))])
    seen.set_offsets(seen.offsets_after(extremes))
    shift = seen.offsets - before
    now, then = ((rows - shift if shift.any() else rows).astype(np.float32) for rows in both)
    return steps._replace(observation=now, next_observation=then)


def _open_minari(path: Path) -> Any:
    minari = import_extra("minari", "offline", f"{path} is no file, and a Minari data set")
    folder = path if path.is_dir() else Path(minari.storage.get_dataset_path()) / path
    folder = folder / "data" if (folder / "data").is_dir() else folder
    if not (metadata := folder / "metadata.json").is_file():
        raise InputError(
            f"{path} is neither a file nor a Minari data set on this machine. Check the path, or "
            "fetch it with `minari download`."
        )
    try:
        # Minari finds a missing space by making the environment from the file's `entry_point`.
        missing = {"observation_space", "action_space"} - set(json.loads(metadata.read_bytes()))
        dataset = None if missing else minari.MinariDataset(folder)
    except (OSError, ValueError, LookupError, TypeError, AssertionError, RuntimeError) as error:
        raise InputError(f"Minari cannot read {metadata}: {error!r}. Fetch it again.") from error
    if dataset is None:
        raise InputError(
            f"{metadata} has no {min(missing)}, so Minari would run code that the file names. Add "
            "it, as the text that minari.serialization.serialize_space gives."
        )
    return dataset


def _registered_task(spec: EnvSpec | None) -> dict[str, Any]:
    """The `Log` fields that make the recorded task again, if a registered id can.

    The file's own entry point and wrappers are code, so a task that needs them is left unnamed.
    """
    registered = gymnasium.registry.get(spec.id) if spec else None
    if spec is None or registered is None or spec.entry_point != registered.entry_point:
        return {}
    wrappers, usual_wrappers = (
        [each for each in one.additional_wrappers if each.name not in OBSERVING_WRAPPERS]
        for one in (spec, registered)
    )
    if wrappers != usual_wrappers:
        return {}
    usual = json.loads(json.dumps(registered.kwargs, default=repr))  # as the file would hold them
    arguments = {
        name: value
        for name, value in spec.kwargs.items()
        if name != "render_mode" and (name, value) not in usual.items()
    }
    limit = (
        None if spec.max_episode_steps == registered.max_episode_steps else spec.max_episode_steps
    )
    return {"env": spec.id, "env_args": arguments or None, "max_episode_steps": limit}


def _from_minari(path: Path) -> Log:
    dataset = _open_minari(path)
    seen, actions = Observations(dataset.observation_space), Actions(dataset.action_space)
    layout, episodes = Layout(seen, actions, False), []
    for episode in dataset.iterate_episodes():
        count = len(episode.rewards)
        rows = np.empty((count + 1, seen.width), layout.row_type)
        seen.write(episode.observations, rows)
        if problem := layout.problem(rows, np.asarray(episode.rewards)):
            raise InputError(
                f"At step {problem[0]} of episode {episode.id} in {path}: {problem[1]}"
            )
        distinct, place = np.unique(episode.actions, axis=0, return_inverse=True)
        action = np.array([actions.index(each) for each in distinct], np.int32)[place.ravel()]
        terminated = np.asarray(episode.terminations, np.float32)
        truncated = (np.arange(count) == count - 1) & (terminated == 0)
        outcome = (np.asarray(episode.rewards, np.float32), terminated, truncated, rows[1:], None)
        episodes.append(Trajectory(rows[:-1], None, action, np.zeros(count, bool), *outcome))
    if not episodes:
        raise InputError(f"{path} holds no episodes.")
    steps = jax.tree.map(lambda *columns: np.concatenate(columns), *episodes)
    return Log(_centred(steps, seen), layout, **_registered_task(dataset.spec.env_spec))


def log_writer(path: Path) -> Any:
    """Ask for it before playing, so that a missing extra loses nothing."""
    if path.exists():
        raise InputError(f"{path} already exists, and a log is never overwritten. Choose another.")
    if path.suffix.lower() not in (".csv", ".parquet"):
        raise InputError(f"A log is a .csv or a .parquet file, and {path} is neither.")
    LOG.require_writable(path)
    kind = path.suffix.lower()[1:]
    module = import_extra(f"pyarrow.{kind}", "offline", "Recording a log")
    return module.write_csv if kind == "csv" else module.write_table


def _exact_columns(rows: Array, seen: Observations) -> list[Array]:
    """Each in its space's type, unless the environment gave more digits than that holds."""
    columns = []
    for field in seen.fields:
        values = seen.values_of(field, rows)
        declared = values.astype(np.promote_types(field.held.dtype, np.uint8))  # not bool
        columns += list((declared if (declared == values).all() else values).T)
    return columns


def write_log(path: Path, steps: Trajectory, layout: Layout) -> None:
    """A Discrete action is written as itself, and any other as its index."""
    write, seen = log_writer(path), layout.observations
    columns = {"episode": np.cumsum(steps.ended) - steps.ended}

    def add(role: str, values: Array) -> None:
        names = [role] if len(values) == 1 else [f"{role}_{i}" for i in range(len(values))]
        columns.update(zip(names, values, strict=True))

    add("obs", _exact_columns(steps.observation, seen))
    columns |= {"action": steps.action + layout.actions.first, "reward": steps.reward}
    columns |= {"terminated": np.int8(steps.terminated == 1), "truncated": np.int8(steps.truncated)}
    add("next_obs", _exact_columns(steps.next_observation, seen))
    if steps.mask is not None:
        add("mask", np.array(steps.mask, np.int8).T)
        add("next_mask", np.array(steps.next_mask, np.int8).T)
    table = import_extra("pyarrow", "offline", "Recording a log").table(columns)
    with LOG.writing(path) as file:
        write(table, file)
