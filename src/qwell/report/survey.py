"""An agent's values over a whole state space: as a map, and against the exact ones."""

import contextlib
import math
from typing import Any

import numpy as np

from qwell.agent.programs import values_program
from qwell.envs.model import Model
from qwell.envs.task import Task
from qwell.learners.build import UNBOUNDED
from qwell.models.mind import remembers
from qwell.report.evidence import Axis, ExactError, StateMap
from qwell.system import runtime
from qwell.types import Array, Parameters

SIDE = 40  # cells along a continuous value
MOST_CELLS = 5000


def every_state(task: Task) -> Array:
    seen = task.layout.observations
    assert seen.sizes is not None
    return np.indices(seen.sizes).reshape(len(seen.sizes), -1).T + seen.low


def values_at(q: Any, parameters: Parameters, observations: Array) -> Array:
    program = values_program(q, observations.shape[1])
    parameters = runtime.placed(parameters, q) if runtime.has_accelerator() else parameters
    return np.array(program(parameters, observations.astype(np.float32)), float)


def _board_width(env: Any, states: int) -> int | None:
    """For a grid world that gives its size as Gymnasium's own do."""
    with contextlib.suppress(AttributeError, TypeError, ValueError):
        rows, columns = map(int, env.shape if hasattr(env, "shape") else np.shape(env.desc))
        return columns if rows * columns == states else None
    return None


class Atlas:
    """Where each state goes on a map. `observations` is None if they do not fit on one."""

    def __init__(self, task: Task, visited: Array | None = None) -> None:
        seen = task.layout.observations
        self.observations: Array | None = None
        self._axes: tuple[Axis | None, Axis | None] = (None, None)
        self._legal: Array = True
        if seen.function or seen.is_visual:
            return
        if seen.sizes and math.prod(seen.sizes) <= MOST_CELLS and len(seen.sizes) != 2:
            self._lay_states(task, seen.sizes)
        elif seen.width <= 2:
            self._lay_grid(task, visited)

    def _lay_states(self, task: Task, sizes: tuple[int, ...]) -> None:
        self.observations, count = every_state(task), math.prod(sizes)
        if columns := _board_width(task.env.unwrapped, count):
            self._columns = columns
        else:
            widths = [n for n in range(1, count + 1) if count % n == 0 and n * n >= count]
            self._columns = count if count <= 12 else min(widths[0], math.isqrt(3 * count))
        if model := task.model:
            legal = model.legal()
            self._legal = legal & _reached(model, legal)[:, None]

    def _lay_grid(self, task: Task, visited: Array | None) -> None:
        seen = task.layout.observations
        low, high = seen.low, seen.high
        if (unknown := ~(high - low < UNBOUNDED)).any():
            if visited is None:
                return
            low, high = np.where(unknown, (visited.min(0), visited.max(0)), (low, high))
        levels, axes = [], []
        for column, (first, last) in enumerate(zip(low, high, strict=True)):
            whole = seen.whole[column]
            points = np.linspace(first, last, int(min(last - first + 1, 125)) if whole else SIDE)
            levels.append(points.round() if whole else points)
            start = seen.start[column]
            axes.append(Axis(f"observation {column}", float(first + start), float(last + start)))
        rows = [level[::-1] for level in levels[1:]]
        self.observations = np.stack(np.meshgrid(levels[0], *rows), -1).reshape(-1, seen.width)
        self._columns, self._axes = len(levels[0]), (axes[0], axes[1] if rows else None)

    def draw(self, q: Any, parameters: Parameters, step: int) -> list[StateMap]:
        if self.observations is None or remembers(q):  # its values depend on the way there
            return []
        values = np.where(self._legal, values_at(q, parameters, self.observations), -np.inf)
        best = [float(f"{value:.4g}") for value in values.max(-1)]
        return [StateMap(step, self._columns, *self._axes, best, values.argmax(-1).tolist())]


def _reached(model: Model, allowed: Array) -> Array:
    """The states in which an episode can be under way, taking only the allowed pairs."""
    listed = model.outcomes[allowed.ravel()[model.outcomes["pair"]] & ~model.outcomes["ends"]]
    source = listed["pair"] // model.actions
    reached = np.ones(model.states, bool) if model.starts is None else model.starts > 0
    count = 0
    while count < (count := int(reached.sum())):
        reached[listed["next"][reached[source]]] = True
    return reached & allowed.any(-1)


class Exact:
    """The optimal values, [state, action], and the states where they matter."""

    def __init__(self, task: Task, values: Array) -> None:
        assert task.model is not None
        self._observations, self._values = every_state(task), values
        self._legal = legal = np.isfinite(values)
        tolerance = 1e-6 * np.abs(values[legal]).max()
        self.optimal = legal & (values >= values.max(-1, keepdims=True) - tolerance)
        self._pairs = legal & _reached(task.model, legal)[:, None]
        self._path = _reached(task.model, self.optimal)

    def error(self, q: Any, parameters: Parameters, step: int) -> list[ExactError]:
        if remembers(q):
            return []
        learnt = values_at(q, parameters, self._observations)
        if learnt.shape != self._values.shape:  # a log may not show every action
            return []
        learnt = np.where(self._legal, learnt, -np.inf)

        def spread(ours: Array, exact: Array) -> float:
            known = np.isfinite(ours)
            return float(np.sqrt(np.mean((ours - exact)[known] ** 2))) if known.any() else math.nan

        pairs, path, exact = self._pairs, self._path, self._values
        everywhere = spread(learnt[pairs], exact[pairs])
        return [ExactError(step, everywhere, spread(learnt[path].max(-1), exact[path].max(-1)))]
