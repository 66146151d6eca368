"""The legal actions of an agent that was trained with masks, for when it is given none."""

from typing import NamedTuple

import numpy as np

from qwell.envs.layout.rows import Layout
from qwell.q_functions.linear import LinearQ, table_of
from qwell.types import Array, Parameters


class MaskTable(NamedTuple):
    """A mask for each state of a grid. That of a state whose mask is unknown allows nothing."""

    grid: LinearQ
    parameters: Parameters  # whose weights are 1 for a legal action, and else 0

    @classmethod
    def of(
        cls, q: object, parameters: Parameters, layout: Layout, is_exact: bool
    ) -> "MaskTable | None":
        """None if no mask is known. An exact table has a value for all legal actions only."""
        if not layout.masked:
            return None
        if "legal" in parameters:  # from the task's model
            legal = np.asarray(parameters["legal"])
            legal = legal | ~legal.any(-1, keepdims=True)  # no action matters in a terminal state
            q, parameters = table_of(
                legal, layout.observations.low, layout.observations.sizes or ()
            )
        elif isinstance(q, LinearQ) and q.basis_name in ("table", "grid"):
            legal = np.asarray(parameters["weights"])[0] > -np.inf
            if "needs_mask" in parameters:
                legal &= ~np.asarray(parameters["needs_mask"])[:, None]
            elif legal.all() and not is_exact:  # its learner kept no record of masks
                return None
        else:
            return None
        placement = {name: np.asarray(parameters[name]) for name in ("corner", "density")}
        weights = {"weights": legal[None].astype(np.float32)}
        return cls(q, placement | weights) if legal.any() else None

    def at(self, rows: Array) -> Array:
        """The masks of [n, width] rows, in NumPy, so that `act` compiles nothing for them."""
        cells = (rows - self.parameters["corner"]) * self.parameters["density"]
        states = np.ravel_multi_index(tuple(cells.T.astype(int)), self.grid.bins, mode="clip")
        return self.parameters["weights"][0].take(states, 0) > 0
