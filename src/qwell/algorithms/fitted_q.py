"""Fitted Q iteration (Ernst, Geurts and Wehenkel 2005), with one regressor for each action.

Trees and neighbours both predict by averaging some of their targets. While those groups are held
fixed, an iteration is a sparse product and is sure to converge, so the groups are rarely refitted.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import scipy.sparse

from qwell.errors import import_extra
from qwell.maths.planning import Extrapolation
from qwell.q_functions.regressors import FAR, ForestQ, NeighboursQ
from qwell.types import Parameters, Trajectory

TREES = 16
SMALLEST_LEAF = 8
FOREST_FITS = 4
NEIGHBOURS = 8  # steps that a value is averaged over, at least
MOST_POINTS = 2000  # for each action
MOST_ITERATIONS = 400
TOLERANCE = 1e-4
ROUGH_TOLERANCE = 0.03  # for values that only guide the next fit of the forests


def _averaging(columns: np.ndarray, width: int) -> scipy.sparse.csr_array:
    """The matrix whose row i averages the entries `columns[i]` of a vector."""
    count = columns.shape[1]
    entries = (
        np.full(columns.size, 1 / count),
        columns.ravel().astype(np.int32),
        np.arange(0, columns.size + 1, count, dtype=np.int32),
    )
    return scipy.sparse.csr_array(entries, (len(columns), width))


class _Averager:
    """A regressor as two matrices: from targets to groups' means, and from those to queries."""

    def __init__(self, input_groups: np.ndarray, query_groups: np.ndarray, groups: int) -> None:
        members = _averaging(input_groups, groups).T.tocsr()
        self.to_means = scipy.sparse.diags_array(1 / np.maximum(members.sum(1), 1e-9)) @ members
        self.to_queries = _averaging(query_groups, groups)


def _iterate(
    averagers: Mapping[int, _Averager],
    next_query: np.ndarray,
    steps: Trajectory,
    gamma: float,
    targets: np.ndarray,
    tolerance: float,
) -> tuple[np.ndarray, float]:
    """The converged targets and a loss. `next_query` has each next observation's index."""
    discount = gamma * steps.discount
    extrapolate = Extrapolation(gamma)
    taken = _steps_by_action(steps)
    for _ in range(MOST_ITERATIONS):
        best = np.full(len(targets), -np.inf)
        for action, averager in averagers.items():
            values = averager.to_queries @ (averager.to_means @ targets[taken[action]])
            legal = True if steps.next_mask is None else steps.next_mask[:, action]
            np.maximum(best, values[next_query], out=best, where=legal)
        updated = steps.reward + discount * np.where(np.isinf(best), 0, best)
        difference = updated - targets
        change = np.abs(difference).max()
        if change <= tolerance * (1 - gamma) * np.abs(updated).max():
            break
        targets = extrapolate(updated, difference)
    return updated, float(0.5 * change**2)


def _steps_by_action(steps: Trajectory) -> dict[int, np.ndarray]:
    return {
        int(action): np.flatnonzero(steps.action == action) for action in np.unique(steps.action)
    }


def _untried_value(targets: np.ndarray) -> float:
    """An action that was never taken ranks below all others."""
    return targets.min() - np.ptp(targets) - 1e-9


def _fit_forests(
    steps: Trajectory, actions: int, gamma: float, seed: int
) -> tuple[ForestQ, Parameters, list[float]]:
    ensemble = import_extra("sklearn.ensemble", "offline", "fitted-q")
    taken = _steps_by_action(steps)
    queries, next_query = np.unique(steps.next_observation, axis=0, return_inverse=True)
    targets = steps.reward.astype(float)
    trees, averagers, losses = {}, {}, []
    for fit in range(FOREST_FITS):
        for action, rows in taken.items():
            forest = ensemble.ExtraTreesRegressor(
                TREES, min_samples_leaf=SMALLEST_LEAF, random_state=seed + fit, n_jobs=-1
            ).fit(steps.observation[rows], targets[rows])
            trees[action] = [estimator.tree_ for estimator in forest.estimators_]
            *firsts, nodes = np.cumsum([0, *(tree.node_count for tree in trees[action])])
            input_leaves = forest.apply(steps.observation[rows]) + firsts
            averagers[action] = _Averager(input_leaves, forest.apply(queries) + firsts, nodes)
        tolerance = TOLERANCE if fit == FOREST_FITS - 1 else ROUGH_TOLERANCE
        targets, loss = _iterate(averagers, next_query.ravel(), steps, gamma, targets, tolerance)
        losses.append(loss)
    # All trees share one array of nodes. Node 0 is a lone leaf, for actions never taken.
    roots = np.zeros((actions, TREES), np.int32)
    nodes = 1
    column, threshold, children = [np.zeros(1)], [np.zeros(1)], [np.zeros((1, 2))]
    for action in taken:
        for index, tree in enumerate(trees[action]):
            both = np.stack([tree.children_left, tree.children_right], -1)
            children.append(nodes + np.where(both < 0, np.arange(len(both))[:, None], both))
            column.append(np.maximum(tree.feature, 0))
            threshold.append(tree.threshold)
            roots[action, index] = nodes
            nodes += len(both)
    values = [averagers[action].to_means @ targets[rows] for action, rows in taken.items()]
    parameters = {
        "roots": roots,
        "column": np.concatenate(column).astype(np.int32),
        "threshold": np.concatenate(threshold).astype(np.float32),
        "children": np.concatenate(children).astype(np.int32),
        "value": np.concatenate([[_untried_value(targets)], *values]).astype(np.float32),
    }
    depth = max(tree.max_depth for forest in trees.values() for tree in forest)
    return ForestQ(int(depth)), parameters, losses


def _fit_neighbours(
    steps: Trajectory, actions: int, gamma: float, seed: int
) -> tuple[NeighboursQ, Parameters, list[float]]:
    """Steps are pooled at the nearest of a bounded number of points, which keeps acting quick."""
    neighbors = import_extra("sklearn.neighbors", "offline", "fitted-q")
    taken = _steps_by_action(steps)
    centre = steps.observation.mean(0)
    spread = steps.observation.std(0)
    spread[spread == 0] = 1
    inputs = (steps.observation - centre) / spread
    next_inputs = (steps.next_observation - centre) / spread
    queries, next_query = np.unique(next_inputs, axis=0, return_inverse=True)
    points, averagers = {}, {}
    for action, rows in taken.items():
        distinct = np.unique(inputs[rows], axis=0)
        points[action] = np.random.default_rng(seed).permutation(distinct)[:MOST_POINTS]
    # Fewer neighbours are needed where a point already pools several steps.
    count = max(round(NEIGHBOURS * sum(map(len, points.values())) / len(inputs)), 1)
    for action, rows in taken.items():
        size = len(points[action])
        search = neighbors.NearestNeighbors().fit(points[action])
        pools = search.kneighbors(inputs[rows], 1, return_distance=False)
        nearest = search.kneighbors(queries, min(count, size), return_distance=False)
        averagers[action] = _Averager(pools, nearest, size)
    targets = steps.reward.astype(float)
    targets, loss = _iterate(averagers, next_query.ravel(), steps, gamma, targets, TOLERANCE)
    size = max(count, *map(len, points.values()))
    values = np.full((actions, size), _untried_value(targets))
    padded = np.full((actions, size, inputs.shape[1]), FAR)
    padded[:, 0] = 0
    for action, rows in taken.items():
        values[action, : len(points[action])] = averagers[action].to_means @ targets[rows]
        padded[action, : len(points[action])] = points[action]
    parameters = {"centre": centre, "spread": spread, "value": values, "points": padded}
    return NeighboursQ(count), {k: v.astype(np.float32) for k, v in parameters.items()}, [loss]


def fit_fitted_q(
    steps: Trajectory, actions: int, gamma: float, regressor: str, seed: int
) -> tuple[Any, Parameters, list[float]]:
    """The Q-function, its parameters, and a loss for each fit of the regressors."""
    fit = _fit_forests if regressor == "trees" else _fit_neighbours
    return fit(steps, actions, gamma, seed)
