"""A model of how actions move between a grid's cells, and plans made on it."""

import numpy as np

from qwell.maths.planning import value_iteration
from qwell.types import Array, Trajectory

MOST_CELLS = 4096
ANY_ACTION = -1
NOVELTY_GAMMA = 0.995
MOST_SWEEPS = 200
SWEEP_WORK = 4_000_000  # entries read for one plan


class CellModel:
    """Cells are numbered in the order in which they were met. All that it knows is in `arrays`."""

    def __init__(self, actions: int) -> None:
        self._actions = actions
        self.arrays: dict[str, Array] = {}
        self.clear()

    def clear(self) -> None:
        shape = (self._actions, MOST_CELLS)
        self.arrays = {
            "keys": np.zeros(0, np.uint32),
            "tries": np.zeros(shape),
            "reward": np.zeros(shape),
            "offered": np.zeros(shape, bool),
            "moves": np.zeros(0, np.int64),  # (action, cell, next cell) as one number, sorted
            "move_counts": np.zeros(0),
            "values": np.zeros(MOST_CELLS),
        }

    @property
    def keys(self) -> Array:
        return self.arrays["keys"]

    def _numbers(self, keys: Array) -> Array:
        """New cells are added while there is room. Any others get −1."""
        new = np.setdiff1d(keys, self.keys)
        self.arrays["keys"] = np.concatenate([self.keys, new])[:MOST_CELLS]
        order = np.argsort(self.keys)
        numbers = order[np.searchsorted(self.keys[order], keys) % len(order)]
        return np.where(self.keys[numbers] == keys, numbers, -1)

    def add(self, steps: Trajectory) -> None:
        """Steps along one axis, whose observations are keys."""
        arrays = self.arrays
        cell, reached = self._numbers(np.stack([steps.observation, steps.next_observation]))
        is_known = cell >= 0
        pair = steps.action.astype(np.int64) * MOST_CELLS + cell
        np.add.at(arrays["tries"].reshape(-1), pair[is_known], 1.0)
        np.add.at(arrays["reward"].reshape(-1), pair[is_known], steps.reward[is_known])
        offered = True if steps.mask is None else steps.mask[is_known]
        np.logical_or.at(arrays["offered"].T, cell[is_known], offered)

        goes_on = is_known & (reached >= 0) & (steps.discount > 0)
        moves = np.concatenate([arrays["moves"], (pair * MOST_CELLS + reached)[goes_on]])
        counts = np.concatenate([arrays["move_counts"], np.ones(goes_on.sum())])
        arrays["moves"], inverse = np.unique(moves, return_inverse=True)
        arrays["move_counts"] = np.bincount(inverse, counts).astype(float)

    def plans(self, gamma: float, novelty_plans: int, rng: np.random.Generator) -> Array:
        """[plan, cell]: some that each head for a cell where little was tried, then one for reward.

        Each has a choice beyond the actions, which is to stop there and act at random.
        """
        from scipy.sparse import csr_array  # slow to import

        arrays, cells = self.arrays, len(self.keys)
        tries, offered = arrays["tries"][:, :cells], arrays["offered"][:, :cells]
        action, cell, reached = np.unravel_index(
            arrays["moves"], (self._actions, MOST_CELLS, MOST_CELLS)
        )
        probability = arrays["move_counts"] / tries[action, cell]
        shape = ((self._actions + 1) * cells, cells)
        moves = csr_array((probability, (action * cells + cell, reached)), shape)
        sweeps = int(np.clip(SWEEP_WORK // (moves.nnz + shape[0]), 10, MOST_SWEEPS))
        untried = np.where(tries > 0, 0, -np.inf)

        fewest = np.where(offered, tries, np.inf).min(0)
        chosen = []
        for _ in range(novelty_plans):
            # The random factors send each plan to another cell.
            novelty = rng.uniform(0.25, 1, cells) / (1 + fewest)
            reward = np.vstack([untried, novelty])
            chosen.append(
                value_iteration(moves, reward, NOVELTY_GAMMA, novelty, sweeps).q.argmax(0)
            )

        # A cell that was never left is taken to be as bad as the worst, so that it lures no one.
        values = arrays["values"][:cells]
        mean_reward = arrays["reward"][:, :cells] / np.maximum(tries, 1)
        reward = np.vstack([mean_reward + untried, np.full(cells, -np.inf)])
        best = value_iteration(moves, reward, gamma, values, sweeps, stuck_value=values.min())
        arrays["values"][:cells] = best.values
        is_pointless = best.q.max(0) == np.where(np.isinf(best.q), np.inf, best.q).min(0)
        chosen.append(np.where(is_pointless | ~tries.any(0), self._actions, best.q.argmax(0)))
        return np.where(np.array(chosen) == self._actions, ANY_ACTION, chosen)
