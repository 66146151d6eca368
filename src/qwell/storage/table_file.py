"""A Q-table as CSV: a row for each state, its observed values and then one for each action."""

import csv
import itertools
import math
import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from qwell.errors import InputError
from qwell.spreadsheet import Numbers, rows_of, separator_of, tidy
from qwell.storage.outputs import Q_TABLE, STUDY_RESULTS, FileKind

ACTION = re.compile(r"action[ _]?(-?\d+)", re.IGNORECASE)
FLAGS = ("needs_mask", "is_grid")  # columns that a file has only if some state is marked


def write_csv(path: Path, rows: Iterable[Iterable[object]], kind: FileKind = STUDY_RESULTS) -> None:
    with kind.writing(path) as temporary, temporary.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)


def _are_consecutive(levels: Iterable[np.ndarray]) -> bool:
    return all((each == np.round(each[0]) + np.arange(len(each))).all() for each in levels)


def write_table(
    path: Path,
    states: np.ndarray,
    values: np.ndarray,
    first_action: int,
    needs_mask: np.ndarray,
    is_grid: bool,
) -> None:
    """An action that is not legal leaves an empty cell."""
    width = states.shape[1]
    header = ["state"] if width == 1 else [f"state_{column}" for column in range(width)]
    header += [f"action_{first_action + action}" for action in range(values.shape[1])]
    # Only a grid with consecutive whole numbers as states could be mistaken for a table.
    looks_like_table = is_grid and _are_consecutive(map(np.unique, states.T))
    flags = np.column_stack([needs_mask, np.full(len(states), looks_like_table)])
    used = np.any(flags, axis=0)
    header += itertools.compress(FLAGS, used)
    rows = (
        [repr(value).removesuffix(".0") for value in state]
        + [str(value) if value > -math.inf else "" for value in row]
        + marks
        for state, row, marks in zip(
            states.tolist(), values, flags[:, used].astype(int).tolist(), strict=True
        )
    )
    write_csv(path, itertools.chain([header], rows), Q_TABLE)


class QTable(NamedTuple):
    levels: list[np.ndarray]  # the distinct values of each state column
    values: np.ndarray  # [state, action]
    first_action: int
    needs_mask: np.ndarray  # a flag for each state
    is_grid: bool  # its states are the centres of cells, not consecutive whole numbers


def _read_columns(path: Path) -> tuple[np.ndarray, dict[int, np.ndarray], dict[str, np.ndarray]]:
    """The states as [row, column], the values by action, and the flags by name."""
    separator = separator_of(path)
    rows = [row for row in rows_of(path, separator) if any(row.cells)]
    rows = list(itertools.dropwhile(lambda row: not any(map(ACTION.fullmatch, row.cells)), rows))
    if len(rows) < 2:
        raise InputError(f"{path} is not a Q-table: it needs columns state, action_0, action_1 …")
    header = rows.pop(0).cells
    states = [i for i, name in enumerate(header) if name.casefold().startswith("state")]
    matches = map(ACTION.fullmatch, header)
    actions = {int(match[1]): i for i, match in enumerate(matches) if match}
    flags = {name: i for i, name in enumerate(map(tidy, header)) if name in FLAGS}
    if not states or max(actions) - min(actions) + 1 != len(actions):
        raise InputError(f"{path} needs a state column, and a column for every action in turn.")
    columns = [*states, *actions.values(), *flags.values()]
    numbers = Numbers([cell for row in rows[:1000] for cell in row.cells], separator)
    table = np.zeros((len(rows), len(header)))
    for entry, (line, cells) in zip(table, rows, strict=True):
        place = f"Row {line} of {path}"
        if len(cells) <= max(columns):
            raise InputError(f"{place} has {len(cells)} cells, and the header has {len(header)}.")
        entry[columns] = [numbers.read(cells[i], place) if cells[i] else -math.inf for i in columns]
        if not np.isfinite(entry[states]).all() or not (entry < math.inf).all():
            raise InputError(f"{place} has an empty state, or a value that is not finite.")
    values = {action: table[:, i] for action, i in sorted(actions.items())}
    return table[:, states], values, {name: table[:, i] > 0 for name, i in flags.items()}


def read_table(path: Path) -> QTable:
    states, values, flags = _read_columns(path)
    levels = [np.unique(column) for column in states.T]
    is_even = all(np.allclose(np.diff(x), np.diff(x[:2]), rtol=1e-3, atol=0) for x in levels)
    distinct, order = np.unique(states, axis=0, return_index=True)
    if not (is_even and len(states) == len(distinct) == math.prod(map(len, levels))):
        raise InputError(f"{path} lacks or repeats a state. Give each exactly one row.")
    return QTable(
        levels=levels,
        values=np.column_stack(list(values.values()))[order],
        first_action=min(values),
        needs_mask=flags.get("needs_mask", np.zeros(len(states), bool))[order],
        is_grid=any(flags.get("is_grid", ())) or not _are_consecutive(levels),
    )
