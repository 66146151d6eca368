"""A reward matrix from CSV: a row for each room, and a column for each room entered."""

import collections
import math
import os

import numpy as np

from qwell.errors import InputError
from qwell.spreadsheet import Numbers, Row, rows_of, separator_of

NO_DOOR = -1
MOST_ROOMS = 2000
BLANKS = ("", "-", "–", "—")


def _are_text(cells: list[str], numbers: Numbers) -> bool:
    return all(cell not in BLANKS and numbers.parse(cell) is None for cell in cells)


def _counts_up(cells: list[str], numbers: Numbers) -> bool:
    """Whether the cells number the rooms from 0 or 1, however the numbers are written."""
    values = [numbers.parse(cell) for cell in cells]
    return any(values == list(range(first, first + len(cells))) for first in (0, 1))


def _width(filled: list[Row]) -> int:
    """The number of columns, without empty ones on the right."""
    return max(max(i for i, cell in enumerate(row.cells) if cell) for row in filled) + 1


def read_matrix(path: str | os.PathLike[str]) -> tuple[np.ndarray, list[str]]:
    """The rewards, NaN where there is no door, and the rooms' labels if the file has any."""
    separator = separator_of(path)
    rows = []
    for row in rows_of(path, separator):
        rows.append(row)
        if max(len(row.cells), len(rows) // 2) > MOST_ROOMS + 10:
            raise InputError(f"{path} has more than {MOST_ROOMS:,} rooms, which is the limit.")
    numbers = Numbers([cell for row in rows for cell in row.cells], separator)
    header, rows = _split_header(rows, numbers)
    if not any(any(row.cells) for row in rows):
        raise InputError(f"{path} holds no rewards. Give a square table of numbers.")
    _require_even(rows, path)
    header, labels, rows = _split_labels(header, rows, numbers)
    rows = _square(rows, len(header), path)
    rewards = np.full((len(rows), len(rows)), np.nan)
    for room, row in enumerate(rows):
        for entered, cell in enumerate(row.cells):
            if cell not in BLANKS:
                place = f"Row {row.line} of {path}"
                if not math.isfinite(reward := numbers.read(cell, place)):
                    raise InputError(f"{place} holds {cell}. Mark no door by −1 or an empty cell.")
                rewards[room, entered] = np.nan if reward == NO_DOOR else reward
    columns, named = ([label.casefold() for label in side] for side in (header, labels))
    if named and len(set(named)) == len(named) and sorted(columns) == sorted(named):
        rewards = rewards[:, [columns.index(label) for label in named]]
    return rewards, labels or header


def _split_header(rows: list[Row], numbers: Numbers) -> tuple[list[str], list[Row]]:
    """Drop the titles above the table. The last line of text there may name the columns."""
    header: list[str] = []
    first = 0
    for index, (_, cells) in enumerate(rows):
        filled = [cell for cell in cells if cell]
        if not _are_text(filled, numbers):
            break
        if filled:
            header = cells if len(filled) > 1 else []
            first = index + 1
    return header, rows[first:]


def _require_even(rows: list[Row], path: str | os.PathLike[str]) -> None:
    filled = [row for row in rows if any(row.cells)]
    usual = collections.Counter(len(row.cells) for row in filled).most_common(1)[0][0]
    for line, cells in filled:
        if len(cells) < usual or any(cells[usual:]):
            raise InputError(
                f"Row {line} of {path} has {len(cells)} cells, where the others have {usual}. "
                "Give every row a cell for each room."
            )


def _split_labels(
    header: list[str], rows: list[Row], numbers: Numbers
) -> tuple[list[str], list[str], list[Row]]:
    """The columns' labels, the rows' labels, and the rows without them."""
    filled = [row for row in rows if any(row.cells)]
    width = _width(filled)
    top = filled[0].cells[:width]
    side = [row.cells[0] for row in filled]
    # Numbers are labels only if they count up, and only if the table is square without them.
    has_label_corner = not top[0] or _are_text(top[:1], numbers)
    side_is_labels = _counts_up(side[1:], numbers) or _are_text(side[1:], numbers)
    both_labelled = has_label_corner and _counts_up(top[1:], numbers) and side_is_labels
    top_labelled = _counts_up(top, numbers) and len(filled) == width + 1
    if not header and width > 2 and (both_labelled or top_labelled):
        header = filled[0].cells
        rows = [row for row in rows if row.line > filled[0].line]
        side = side[1:]
    has_corner = len(header) != len(filled[-1].cells) - 1
    while header and not header[-1]:
        header = header[:-1]
    numbered = _counts_up(side, numbers) and max(width, len(header)) == len(side) + 1
    if width < 2 or not (numbered or _are_text(side, numbers)):
        return header, [], rows
    # A labelled row is a room even if it is empty, so a dash keeps it from looking like a gap.
    rows = [Row(n, [cells[1] or "-", *cells[2:]]) for n, cells in rows if any(cells)]
    return header[has_corner:], side, rows


def _square(rows: list[Row], named: int, path: str | os.PathLike[str]) -> list[Row]:
    """Rows of empty cells are rooms with no door if the table needs them, and else just gaps."""
    filled = [row for row in rows if any(row.cells)]
    width = _width(filled)
    rooms = max(width, named) if named else max(width, min(len(filled), len(filled[0].cells)))
    if len(filled) < rooms and rows[: len(filled)] == filled:
        rows = rows[:rooms]
    elif len(filled) >= rooms:
        rows = filled
    if len(rows) != rooms:
        raise InputError(
            f"{path} has {len(filled)} rows of rewards and {rooms} columns, but needs a row and a "
            "column for each room. Write −1 across the row of a room with no doors."
        )
    return [Row(line, cells[:rooms]) for line, cells in rows]
