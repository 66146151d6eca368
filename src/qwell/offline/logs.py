"""Logged transitions: read from a table or a Minari data set, and written as a table."""

import json
import os
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium
import jax
import numpy as np
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec

from qwell.envs.layout.actions import Actions
from qwell.envs.layout.observations import LARGEST_NUMBER, Observations
from qwell.envs.layout.rows import Layout, known_mask
from qwell.errors import InputError, import_extra, suggestion
from qwell.offline.columns import TableReader
from qwell.offline.logged_actions import action_columns, read_actions
from qwell.spreadsheet import tidy
from qwell.storage.outputs import LOG
from qwell.types import Trajectory

REQUIRED = ("episode", "action", "reward", "terminated", "obs")
OPTIONAL = ("truncated", "next_obs", "mask", "next_mask")
ROLES = REQUIRED + OPTIONAL
MOST_STRAY_FRACTIONS = 3
VECTORS = ("action", "obs", "next_obs", "mask", "next_mask")
OBSERVING_WRAPPERS = ("RecordEpisodeStatistics", "RecordVideo")  # they leave the task as it is

Columns = dict[str, np.ndarray]  # by role, as [row, value]


class Log(NamedTuple):
    steps: Trajectory  # along one axis, episode after episode
    layout: Layout
    env: str | None = None  # the id of the environment that the log names
    columns: list[str] | None = None  # the names of the observation's columns
    env_args: dict[str, object] | None = None  # only those that differ from the registered ones
    max_episode_steps: int | None = None  # only if it differs from the registered limit


def read_log(
    source: str | os.PathLike[str],
    columns: Mapping[str, str | Sequence[str]] | None = None,
    actions: Actions | None = None,
) -> Log:
    """`columns` maps a role, such as `reward`, to the file's name for it, or to several.

    `actions` are the environment's, if one is known.
    """
    path = Path(source)
    if path.is_file() or path.suffix.lower() in (".csv", ".tsv", ".parquet", ".pq"):
        return _from_table(path, columns or {}, actions)
    return _from_minari(path, actions)


def _roles(table: TableReader, renamed: dict[str, list[str]]) -> dict[str, list[str]]:
    """The file's columns for each role that it has, in the file's order."""
    roles = {}
    for role in ROLES:
        usual = [
            name
            for name in table.names
            if name == role or (role in VECTORS and name.startswith(f"{role}_"))
        ]
        if role == "action":  # a column such as action_name is not a part of the action
            usual = [role] if role in usual else [x for x in usual if x[len("action_") :].isdigit()]
        names = renamed.get(role, usual)
        missing = [name for name in names or [role] if name not in table.names]
        if missing and (names or role in REQUIRED):
            raise InputError(
                f"{table.path} has no column {missing[0]}, only {', '.join(table.names):.300}. Add "
                f"it, or name yours: --columns {role}=NAME."
            )
        if names:
            roles[role] = names
    for role in ("obs", "mask"):
        if next_names := roles.get(f"next_{role}"):
            matching = [f"next_{name}" for name in roles.get(role, ())]
            if len(next_names) != len(matching):
                raise InputError(
                    f"{table.path} needs as many next_{role} columns as {role} columns."
                )
            if sorted(next_names) == sorted(matching):
                roles[f"next_{role}"] = matching  # paired by name, whatever their order
    return roles


def _from_table(
    path: Path, columns: Mapping[str, str | Sequence[str]], known: Actions | None
) -> Log:
    if unknown := columns.keys() - set(ROLES):
        advice = suggestion(min(unknown), ROLES, f"Choose from {', '.join(ROLES)}.")
        raise InputError(f"A log has no column for {min(unknown)}.{advice}")
    renamed = {
        role: [tidy(name) for name in (names.split(",") if isinstance(names, str) else names)]
        for role, names in columns.items()
    }
    expected = {renamed.get(role, [role])[0] for role in REQUIRED}
    table = TableReader(path, is_header=lambda names: len(expected & set(names)) >= 2)
    roles = _roles(table, renamed)
    wanted = list(dict.fromkeys(name for names in roles.values() for name in names))
    read = table.read(wanted, label=roles["episode"][0])
    data = {role: np.hstack([read[name] for name in names]) for role, names in roles.items()}
    del read
    take = partial(_checked, table, roles, data, is_space_known=known is not None)
    steps = _transitions(take, data, path)
    flags = 0 if steps.mask is None else steps.mask.shape[1]
    actions, taken = read_actions(steps.action, flags, known, path)
    steps = steps._replace(action=taken)
    space = spaces.Box(-np.inf, np.inf, steps.observation.shape[1:], np.float64)
    layout = Layout(Observations(space), actions, masked=steps.mask is not None)
    return Log(_centred(steps, layout.observations), layout, columns=roles["obs"])


def _stray_fractions(actions: np.ndarray) -> np.ndarray:
    """A few fractions among whole numbers are mistakes. A continuous action has many."""
    is_fraction = actions != actions.round()
    are_few = len(np.unique(actions[is_fraction])) <= MOST_STRAY_FRACTIONS
    return is_fraction & are_few & (is_fraction.mean() < 0.5)


def _checked(
    table: TableReader,
    roles: dict[str, list[str]],
    data: Columns,
    role: str,
    rows: np.ndarray,
    *,
    is_space_known: bool,
) -> np.ndarray:
    """A role's values in some rows. Only the cells that a transition needs have to be valid."""
    values = data[role][rows]
    valid = np.abs(values) < LARGEST_NUMBER
    need = "a finite number"
    if role in ("terminated", "truncated", "mask", "next_mask"):
        valid = (values == 0) | (values == 1)
        need = "0 or 1"
    elif role == "action" and not is_space_known and valid.all() and len(rows):
        valid = ~np.column_stack([_stray_fractions(column) for column in values.T])
        need = "a whole number, like most of the others. For continuous actions, give env"
    if not valid.all():
        row, column = np.argwhere(~valid)[0].tolist()
        found = (
            "is empty or NaN" if np.isnan(values[row, column]) else f"holds {values[row, column]:g}"
        )
        name = roles[role][min(column, len(roles[role]) - 1)]
        place = table.row_name(int(rows[row]))
        raise InputError(f"{place}, column {name}, {found}. It must be {need}.")
    return values if role in VECTORS else values[:, 0]


def _transitions(
    take: Callable[[str, np.ndarray], np.ndarray], data: Columns, path: Path
) -> Trajectory:
    """Group the rows into episodes, and pair each with what followed it."""
    blank = np.all([np.isnan(values).all(-1) for values in data.values()], axis=0)
    rows = np.flatnonzero(~blank)
    rows = rows[np.argsort(take("episode", rows), kind="stable")]
    last = np.diff(data["episode"][rows, 0], append=-1) != 0
    # A closing row with no action is there only to give the last observation.
    closing = last & np.isnan(data["action"][rows, 0])
    terminated, truncated = np.zeros((2, len(rows)), bool)
    terminated[~closing] = take("terminated", rows[~closing])
    if "truncated" in data:
        truncated[~closing] = take("truncated", rows[~closing])
    has_next_row = ~last & (~truncated | np.roll(closing, -1))
    used = ~closing & (("next_obs" in data) | terminated | has_next_row)
    if not used.any():
        raise InputError(f"{path} holds no whole transition. Log more steps.")
    current = rows[used]
    following = np.roll(rows, -1)[used]
    continues = ~terminated[used]

    def with_next(role: str, in_next_row: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        values = take(role, current)
        next_values = values.copy()
        if f"next_{role}" in data:
            next_values[continues] = take(f"next_{role}", current[continues])
        else:
            next_values[in_next_row] = take(role, following[in_next_row])
        return values, next_values

    observation, next_observation = with_next("obs", continues)
    mask = next_mask = None
    if "mask" in data:
        mask, next_mask = (flags > 0 for flags in with_next("mask", continues & has_next_row[used]))
    is_cut = ~has_next_row | truncated | ~np.roll(used, -1)
    return Trajectory(
        observation=observation,
        mask=mask,
        action=take("action", current),
        is_greedy=np.zeros(len(current), bool),
        reward=take("reward", current).astype(np.float32),
        discount=1 - terminated[used].astype(np.float32),
        is_last=is_cut[used] | ~continues,
        next_observation=next_observation,
        next_mask=known_mask(next_mask, mask),
    )


def _centred(steps: Trajectory, observations: Observations) -> Trajectory:
    """Give `observations` the offsets that these steps need, and convert the steps to float32."""
    both = (steps.observation, steps.next_observation)
    before = observations.offsets
    extremes = np.array([end for rows in both for end in (rows.min(0), rows.max(0))])
    observations.set_offsets(observations.offsets_after(extremes))
    shift = observations.offsets - before
    first, second = ((rows - shift if shift.any() else rows).astype(np.float32) for rows in both)
    return steps._replace(observation=first, next_observation=second)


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


def _from_minari(path: Path, known: Actions | None) -> Log:
    dataset = _open_minari(path)
    observations = Observations(dataset.observation_space)
    actions = known or Actions(dataset.action_space)
    layout = Layout(observations, actions, masked=False)
    episodes = []
    for episode in dataset.iterate_episodes():
        count = len(episode.rewards)
        rows = np.empty((count + 1, observations.width), layout.row_type)
        observations.write(episode.observations, rows)
        if problem := layout.problem(rows, np.asarray(episode.rewards)):
            raise InputError(
                f"At step {problem[0]} of episode {episode.id} in {path}: {problem[1]}"
            )
        try:
            taken, is_member = actions.nearest(actions.numbers_in(episode.actions, (count,)))
        except TypeError, ValueError, LookupError:
            is_member = np.False_
        if not is_member.all():
            raise InputError(
                f"Episode {episode.id} in {path} has an action not of {actions.space}."
            )
        terminated = np.asarray(episode.terminations, np.float32)
        steps = Trajectory(
            observation=rows[:-1],
            mask=None,
            action=taken,
            is_greedy=np.zeros(count, bool),
            reward=np.asarray(episode.rewards, np.float32),
            discount=1 - terminated,
            is_last=(np.arange(count) == count - 1) | (terminated == 1),
            next_observation=rows[1:],
            next_mask=None,
        )
        episodes.append(steps)
    if not episodes:
        raise InputError(f"{path} holds no episodes.")
    steps = jax.tree.map(lambda *columns: np.concatenate(columns), *episodes)
    return Log(_centred(steps, observations), layout, **_registered_task(dataset.spec.env_spec))


def require_log_writer(path: Path) -> Callable[[object, Path], None]:
    """Call this before playing, so that a bad path or a missing extra wastes no episodes."""
    if path.exists():
        raise InputError(f"{path} already exists, and a log is never overwritten. Choose another.")
    if path.suffix.lower() not in (".csv", ".parquet"):
        raise InputError(f"A log is a .csv or a .parquet file, and {path} is neither.")
    LOG.require_writable(path)
    kind = path.suffix.lower()[1:]
    module = import_extra(f"pyarrow.{kind}", "offline", "Recording a log")
    return module.write_csv if kind == "csv" else module.write_table


def _exact_columns(rows: np.ndarray, observations: Observations) -> list[np.ndarray]:
    """Each column in its space's type, unless the environment gave more digits than fit."""
    columns = []
    for field in observations.fields:
        values = observations.values_of(field, rows)
        declared = values.astype(np.promote_types(field.held.dtype, np.uint8))  # not bool
        columns += list((declared if (declared == values).all() else values).T)
    return columns


def write_log(path: Path, steps: Trajectory, layout: Layout) -> None:
    write = require_log_writer(path)
    observations = layout.observations
    columns = {"episode": np.cumsum(steps.is_last) - steps.is_last}

    def add(role: str, values: Sequence[np.ndarray] | np.ndarray) -> None:
        names = [role] if len(values) == 1 else [f"{role}_{i}" for i in range(len(values))]
        columns.update(zip(names, values, strict=True))

    add("obs", _exact_columns(steps.observation, observations))
    add("action", action_columns(layout.actions, steps.action))
    columns["reward"] = steps.reward
    columns |= {"terminated": np.int8(steps.terminated), "truncated": np.int8(steps.truncated)}
    add("next_obs", _exact_columns(steps.next_observation, observations))
    if steps.mask is not None:
        add("mask", np.array(steps.mask, np.int8).T)
        add("next_mask", np.array(steps.next_mask, np.int8).T)
    table = import_extra("pyarrow", "offline", "Recording a log").table(columns)
    with LOG.writing(path) as file:
        write(table, file)
