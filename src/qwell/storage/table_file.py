"""A Q-table as CSV: a row for each state, its observed values and then one for each action."""

import csv
import itertools
import math
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from qwell.errors import InputError
from qwell.spreadsheet import Numbers, rows_of, separator_of, tidy
from qwell.storage.outputs import Q_TABLE, STUDY_RESULTS, FileKind
from qwell.types import Array

ACTION_COLUMN = re.compile(r"action[ _]?(-?\d+)", re.IGNORECASE)
FLAGS = ("needs_mask", "is_grid")  # columns that a file has only if some state is marked


def write_csv(path: Path, rows: Iterable[Iterable[Any]], kind: FileKind = STUDY_RESULTS) -> None:
    with kind.writing(path) as temporary, temporary.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)


def _count_by_ones(levels: Iterable[Array]) -> bool:
    return all((each == np.round(each[0]) + np.arange(len(each))).all() for each in levels)


def write_table(
    path: Path, states: Array, values: Array, first_action: int, needs_mask: Array, is_grid: bool
) -> None:
    """An action that is not legal leaves an empty cell."""
    width = states.shape[1]
    header = ["state"] if width == 1 else [f"state_{column}" for column in range(width)]
    header += [f"action_{first_action + action}" for action in range(values.shape[1])]
    # Any other grid is known by its states.
    looks_like_table = is_grid and _count_by_ones(map(np.unique, states.T))
    flags = np.column_stack([needs_mask, np.full(len(states), looks_like_table)])
    used: Array = flags.any(0)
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
    levels: list[Array]  # of each state column
    values: Array  # [state, action]
    first_action: int
    needs_mask: Array  # a flag for each state
    is_grid: bool  # its states are the centres of cells, not consecutive whole numbers


def read_table(path: Path) -> QTable:
    separator = separator_of(path)
    rows = [row for row in rows_of(path, separator) if any(row.cells)]
    start = next(
        (i for i, row in enumerate(rows) if any(map(ACTION_COLUMN.fullmatch, row.cells))), None
    )
    if start is None or start == len(rows) - 1:
        raise InputError(f"{path} is not a Q-table: it needs columns state, action_0, action_1 …")
    header, rows = rows[start].cells, rows[start + 1 :]
    found = {int(m[1]): i for i, name in enumerate(header) if (m := ACTION_COLUMN.fullmatch(name))}
    state_columns = [i for i, name in enumerate(header) if name.casefold().startswith("state")]
    if not state_columns or sorted(found) != list(range(min(found), min(found) + len(found))):
        raise InputError(f"{path} needs a state column, and a column for every action in turn.")
    columns = state_columns + [found[action] for action in sorted(found)]
    flagged = {flag: i for i, name in enumerate(header) if (flag := tidy(name)) in FLAGS}
    columns += flagged.values()
    numbers = Numbers([cell for row in rows[:1000] for cell in row.cells], separator)
    table = np.empty((len(rows), len(columns)))
    for entry, (line, cells) in zip(table, rows, strict=True):
        place = f"Row {line} of {path}"
        if len(cells) <= max(columns):
            raise InputError(f"{place} has {len(cells)} cells, and the header has {len(header)}.")
        entry[:] = [numbers.read(cells[i], place) if cells[i] else -math.inf for i in columns]
        if not np.isfinite(entry[: len(state_columns)]).all() or not (entry < math.inf).all():
            raise InputError(f"{place} has an empty state, or a value that is not finite.")
    states, values, flags = np.hsplit(table, np.cumsum([len(state_columns), len(found)]))
    levels, places = zip(*(np.unique(x, return_inverse=True) for x in states.T), strict=True)
    sizes = tuple(map(len, levels))
    even = all(np.allclose(np.diff(x), np.diff(x[:2]), rtol=1e-3, atol=0) for x in levels)
    order = np.lexsort(places[::-1])
    if not even or math.prod(sizes) != len(rows) or len(np.unique(states, axis=0)) != len(rows):
        raise InputError(f"{path} lacks or repeats a state. Give each exactly one row.")
    marks = dict(zip(flagged, flags[order].T > 0, strict=True))
    needs_mask, marked_grid = (marks.get(flag, np.zeros(len(rows), bool)) for flag in FLAGS)
    is_grid = bool(marked_grid.any()) or not _count_by_ones(levels)
    return QTable(list(levels), values[order], min(found), needs_mask, is_grid)
