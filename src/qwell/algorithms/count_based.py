"""Runs `CountBased` exploration for `QLearning`: some environments follow plans, not the network.

The plans only choose actions, so no bonus reaches a reward or a value.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import jax.numpy as jnp
import numpy as np

from qwell.algorithms.cell_model import ANY_ACTION, MOST_CELLS, CellModel
from qwell.algorithms.collecting import drain, without_padding
from qwell.maths.cells import Grid
from qwell.replay import ring

if TYPE_CHECKING:
    from qwell.types import Array, Trajectory

NOVELTY_PLANS = 4
REWARD_PLAN, NETWORK = NOVELTY_PLANS, NOVELTY_PLANS + 1
# What each of ten environments follows. The plan for reward repeats a rare success until the
# network has learnt it.
ROLES = (0, NETWORK, REWARD_PLAN, 1, NETWORK, 2, NETWORK, REWARD_PLAN, 3, NETWORK)
ROLE_STEPS = 10_000  # after which the roles move on, so that a lone environment has them all
COARSENING = 1.5
FEWEST_LEVELS = 3


class Plans(NamedTuple):
    grid: Grid
    keys: Array  # [cell], sorted
    actions: Array  # [plan, cell]
    roles: Array  # [env]

    def preferences(self, rows: Array, values: Array) -> Array:
        """`values` for the network's environments. Ties mean that any action will do."""
        keys = self.grid.keys(rows)
        cell = jnp.minimum(jnp.searchsorted(self.keys, keys), MOST_CELLS - 1)
        action = self.actions[jnp.minimum(self.roles, REWARD_PLAN), cell]
        action = jnp.where(self.keys[cell] == keys, action, ANY_ACTION)
        planned = action[:, None] == np.arange(values.shape[-1])
        return jnp.where(self.roles[:, None] == NETWORK, values, planned)


class Explorer(NamedTuple):
    plans: Plans
    latest: ring.Ring  # the iteration's steps, with cells' keys for observations
    low: Array  # [width]: the extremes of the observations
    high: Array

    def record(self, steps: Trajectory) -> Explorer:
        grid, reached = self.plans.grid, steps.next_observation
        kept = _with_keys(steps, grid.keys(steps.observation), grid.keys(reached))
        return self._replace(
            latest=ring.append(self.latest, kept),
            low=jnp.minimum(self.low, reached.min((0, 1))),
            high=jnp.maximum(self.high, reached.max((0, 1))),
        )


def _with_keys(steps: Trajectory, now: Array, following: Array) -> Trajectory:
    unused = dict.fromkeys(("next_mask", "is_first", "context", "core_state"))
    return steps._replace(observation=now, next_observation=following, **unused)


def _plans(grid: Grid, keys: Array, actions: Array, steps: int, num_envs: int) -> Plans:
    """Padded, since one shape means one program."""
    order, spare = np.argsort(keys), MOST_CELLS - len(keys)
    return Plans(
        grid=grid,
        keys=np.pad(keys[order], (0, spare), constant_values=np.uint32(2**32 - 1)),
        actions=np.pad(np.int32(actions[:, order]), [(0, 0), (0, spare)], constant_values=-1),
        roles=np.resize(np.roll(ROLES, steps // ROLE_STEPS), num_envs).astype(np.int32),
    )


def initial_explorer(grid: Grid, example: Trajectory, rollouts: int) -> Explorer:
    keys = np.zeros(example.reward.shape, np.uint32)
    latest = ring.empty_ring(_with_keys(example, keys, keys), rollouts * len(keys))
    plans = _plans(grid, keys[:0, 0], np.zeros((NETWORK, 0)), 0, keys.shape[1])
    return Explorer(plans, latest, grid.origin.copy(), grid.origin.copy())


def _coarser(grid: Grid, ranges: Array) -> Grid | None:
    """With fewer cells along the columns that have most, unless all have few."""
    levels = (ranges * grid.density).max() / COARSENING
    if levels < FEWEST_LEVELS:
        return None
    density = np.minimum(grid.density, levels / np.maximum(ranges, 1e-30))
    return grid._replace(density=density.astype(np.float32))


def replan(explorer: Explorer, model: CellModel, gamma: float, steps: int) -> Explorer:
    """Count the iteration's steps and plan again. A full model starts over, on a coarser grid."""
    latest, taken = drain(explorer.latest)
    model.add(without_padding(taken))
    grid = Grid(*map(np.array, explorer.plans.grid))
    actions = np.zeros((NETWORK, 0))
    ranges = np.asarray(explorer.high) - np.asarray(explorer.low)
    if len(model.keys) == MOST_CELLS and (coarser := _coarser(grid, ranges)):
        grid = coarser
        model.clear()
    else:
        actions = model.plans(gamma, NOVELTY_PLANS, np.random.default_rng(steps))
    plans = _plans(grid, model.keys, actions, steps, latest.shape[1])
    return explorer._replace(plans=plans, latest=latest)
