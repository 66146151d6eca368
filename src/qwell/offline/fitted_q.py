"""Fitted Q iteration (Ernst, Geurts and Wehenkel 2005), with one regressor for each action.

Trees and neighbours both predict by averaging some of their targets. While those groups are held
fixed, an iteration is a sparse product and is sure to converge, so they are regrown only rarely.
"""

from typing import Any

import numpy as np
import scipy.sparse

from qwell.errors import import_extra
from qwell.maths import targets
from qwell.maths.planning import Leaps
from qwell.models.regressors import FAR, ForestQ, NeighboursQ
from qwell.types import Array, Parameters, Trajectory

TREES, SMALLEST_LEAF, REGROWINGS = 16, 8, 4
NEIGHBOURS = 8  # steps that a value is averaged over, at least
MOST_POINTS = 2000  # for each action
MOST_ITERATIONS = 400
TOLERANCE, ROUGH = 1e-4, 0.03  # values that only guide the next growing may be rough


def _averaging(columns: Array, width: int) -> Any:
    """The matrix whose row i averages the entries `columns[i]` of a vector."""
    count = columns.shape[1]
    entries = (
        np.full(columns.size, 1 / count),
        columns.ravel().astype(np.int32),
        np.arange(0, columns.size + 1, count, dtype=np.int32),
    )
    return scipy.sparse.csr_array(entries, (len(columns), width))


class _Forest:
    def __init__(self, inputs: Array, wanted: Array, queries: Array, seed: int) -> None:
        ensemble = import_extra("sklearn.ensemble", "offline", "fitted-q")
        settings = {"min_samples_leaf": SMALLEST_LEAF, "random_state": seed, "n_jobs": -1}
        forest = ensemble.ExtraTreesRegressor(TREES, **settings).fit(inputs, wanted)
        self.trees = [estimator.tree_ for estimator in forest.estimators_]
        first = np.cumsum([0, *(tree.node_count for tree in self.trees)])
        members = _averaging(forest.apply(inputs) + first[:-1], first[-1]).T.tocsr()
        self.summarise = scipy.sparse.diags_array(1 / np.maximum(members.sum(1), 1e-9)) @ members
        self.answer = _averaging(forest.apply(queries) + first[:-1], first[-1])


class _Neighbours:
    """Steps are pooled at the nearest of a bounded number of points, which keeps acting quick."""

    def __init__(self, inputs: Array, wanted: Array, queries: Array, seed: int) -> None:
        search = import_extra("sklearn.neighbors", "offline", "fitted-q")
        self.points = np.random.default_rng(seed).permutation(np.unique(inputs, axis=0))[
            :MOST_POINTS
        ]
        self.search, self.queries = search.NearestNeighbors().fit(self.points), queries
        members = _averaging(self.search.kneighbors(inputs, 1, False), len(self.points)).T.tocsr()
        self.summarise = scipy.sparse.diags_array(1 / np.maximum(members.sum(1), 1)) @ members

    def use(self, count: int) -> None:
        nearest = self.search.kneighbors(self.queries, min(count, len(self.points)), False)
        self.answer = _averaging(nearest, len(self.points))


def _iterate(
    groups: dict[int, Any],
    taken: list[Array],
    reached: Array,
    steps: Trajectory,
    gamma: float,
    wanted: Array,
    tolerance: float,
) -> tuple[Array, float]:
    """`reached` has each step's next observation, as a place among the queries."""
    discount, leap = targets.discounts(steps, gamma), Leaps(gamma)
    for _ in range(MOST_ITERATIONS):
        best = np.full(len(wanted), -np.inf)
        for action, group in groups.items():
            value = (group.answer @ (group.summarise @ wanted[taken[action]]))[reached]
            legal = True if steps.next_mask is None else steps.next_mask[:, action]
            np.maximum(best, value, out=best, where=legal)
        updated = steps.reward + discount * np.where(np.isinf(best), 0, best)
        change = np.abs(difference := updated - wanted).max()
        if change <= tolerance * (1 - gamma) * np.abs(updated).max():
            break
        wanted = leap(updated, difference)
    return updated, float(0.5 * change**2)


def fit_fitted_q(
    steps: Trajectory, actions: int, gamma: float, regressor: str, seed: int
) -> tuple[Any, Parameters, list[float]]:
    """The Q-function, its parameters, and a loss for each growing."""
    taken = [np.flatnonzero(steps.action == action) for action in range(actions)]
    here, there, trees = steps.observation, steps.next_observation, regressor == "trees"
    centre, spread = here.mean(0), np.where(here.std(0) > 0, here.std(0), 1)
    if not trees:
        here, there = (here - centre) / spread, (there - centre) / spread
    wanted, losses, count = steps.reward.astype(float), [], NEIGHBOURS
    there, reached = np.unique(there, axis=0, return_inverse=True)
    for growing, tolerance in enumerate([ROUGH] * (REGROWINGS - 1) * trees + [TOLERANCE]):
        grow: Any = _Forest if trees else _Neighbours
        groups = {
            action: grow(here[rows], wanted[rows], there, seed + growing)
            for action, rows in enumerate(taken)
            if len(rows)
        }
        if not trees:  # a point may already pool several steps
            points = sum(len(group.points) for group in groups.values())
            count = max(round(NEIGHBOURS * points / len(wanted)), 1)
            for group in groups.values():
                group.use(count)
        wanted, loss = _iterate(groups, taken, reached.ravel(), steps, gamma, wanted, tolerance)
        losses.append(loss)
    values = {action: group.summarise @ wanted[taken[action]] for action, group in groups.items()}
    untried = wanted.min() - np.ptp(wanted) - 1e-9
    if trees:
        return *_as_forest(groups, values, actions, untried), losses
    size = max(count, *map(len, values.values()))
    parameters = {"centre": centre, "spread": spread, "value": np.full((actions, size), untried)}
    parameters["points"] = np.full((actions, size, here.shape[1]), FAR)
    parameters["points"][:, 0] = 0
    for action, value in values.items():
        parameters["value"][action, : len(value)] = value
        parameters["points"][action, : len(value)] = groups[action].points
    return NeighboursQ(count), {k: v.astype(np.float32) for k, v in parameters.items()}, losses


def _as_forest(
    groups: dict[int, Any], values: dict[int, Array], actions: int, untried: float
) -> tuple[ForestQ, Parameters]:
    """Node 0 is a lone leaf, for actions that were never taken."""
    roots, first = np.zeros((actions, TREES), np.int32), 1
    column, threshold, children = [np.zeros(1)], [np.zeros(1)], [np.zeros((1, 2))]
    for action, group in groups.items():
        for index, tree in enumerate(group.trees):
            both = np.stack([tree.children_left, tree.children_right], -1)
            children.append(first + np.where(both < 0, np.arange(len(both))[:, None], both))
            column.append(np.maximum(tree.feature, 0))
            threshold.append(tree.threshold)
            roots[action, index], first = first, first + len(both)
    depth = max(tree.max_depth for group in groups.values() for tree in group.trees)
    return ForestQ(int(depth)), {
        "roots": roots,
        "column": np.concatenate(column).astype(np.int32),
        "threshold": np.concatenate(threshold).astype(np.float32),
        "children": np.concatenate(children).astype(np.int32),
        "value": np.concatenate([[untried], *values.values()]).astype(np.float32),
    }
