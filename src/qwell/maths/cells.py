"""State aggregation for exploring: a grid over observations, whose cells are known by a hash."""

from typing import NamedTuple

import numpy as np

from qwell.types import Array

MOST_LEVELS = 64  # a column that takes no more values than this gets a cell for each
LEAST_AUTOCORRELATION = 0.3
LEAST_INFORMATION, BINS = 0.05, 8  # nats: as much as that correlation carries
REPEATING = 0.3  # the share of distinct rows below which a sample is taken to have few states


class Grid(NamedTuple):
    origin: Array  # [width]: the middle of one cell
    density: Array  # cells to a unit; 0 for a column that is ignored

    def keys(self, rows: Array) -> Array:
        """Each row's cell, as a uint32 (multiplicative hashing)."""
        factors = np.random.default_rng(0).integers(2**32, size=rows.shape[-1], dtype=np.uint32)
        xp = rows.__array_namespace__()
        places = xp.floor((rows - self.origin) * self.density + 0.5).astype(np.int32)
        return (places.astype(np.uint32) * (factors | np.uint32(1))).sum(-1, dtype=np.uint32)


def row_numbers(rows: Array) -> Array:
    """Equal rows get equal numbers, counted from 0."""
    words = np.ascontiguousarray(rows, np.float32).view(np.uint32)
    factors = np.random.default_rng(0).integers(2**64, size=words.shape[1], dtype=np.uint64)
    return np.unique(words @ (factors | np.uint64(1)), return_inverse=True)[1]


def has_few_states(rows: Array) -> bool:
    return bool(row_numbers(rows).max() < REPEATING * len(rows))


def is_noise(column: Array) -> bool:
    """Whether it often changes, and to a value that the last one says little about."""
    if (np.diff(column) != 0).mean() < 0.25:
        return False
    centred = column - column.mean()
    if abs(centred[1:] @ centred[:-1]) >= LEAST_AUTOCORRELATION * (centred @ centred):
        return False
    # A gauge that jumps from stage to stage may have no correlation, and still be predictable.
    return _mutual_information(column[:-1], column[1:]) < LEAST_INFORMATION


def _mutual_information(first: Array, second: Array) -> float:
    """In nats, less what so few samples would show by chance."""
    joint = np.histogram2d(first, second, BINS)[0] / len(first)
    independent = np.outer(joint.sum(1), joint.sum(0))
    seen = joint > 0
    information = joint[seen] @ np.log(joint[seen] / independent[seen])
    return float(information - (BINS - 1) ** 2 / (2 * len(first)))


def _cell_width(column: Array, declared_range: float) -> float:
    levels = np.unique(column)
    if len(levels) == 1:
        return declared_range / 8 if 0 < declared_range < 1e6 else 0.5
    if len(levels) <= MOST_LEVELS:
        return float(np.diff(levels).min())
    moves = np.abs(np.diff(column))
    return float(np.quantile(moves[moves > 0], 0.75))


def finest_grid(rows: Array, declared_ranges: Array) -> Grid:
    """Cells about a step wide, from consecutive observations. Columns of noise are ignored."""
    columns = rows.T.astype(float)
    density = 1 / np.array(list(map(_cell_width, columns, declared_ranges)))
    if not has_few_states(rows):
        density[list(map(is_noise, columns))] = 0
    return Grid(rows[0].astype(np.float32), density.astype(np.float32))
