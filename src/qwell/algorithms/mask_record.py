"""What a table learns of legal actions, so that it can be asked without a mask."""

from typing import NamedTuple

import numpy as np

from qwell.types import Array, Trajectory


def _mark(table: Array, states: Array, flags: Array) -> Array:
    if not isinstance(table, np.ndarray):
        return table.at[states].max(flags)
    step, *action = np.nonzero(flags)
    table[states[step], *action] = True
    return table


class MaskRecord(NamedTuple):
    offered: Array  # [state, action]: has been legal there
    barred: Array  # [state, action]: has been illegal there
    terminal: Array  # [state]: an episode has ended there

    @classmethod
    def empty(cls, states: int, actions: int) -> "MaskRecord":
        offered, barred = np.zeros((2, states, actions), bool)
        return cls(offered, barred, np.zeros(states, bool))

    def after(self, state: Array, next_state: Array, steps: Trajectory) -> "MaskRecord":
        """In JAX, or in NumPy, where it changes this record's own arrays."""
        real = np.ones(steps.reward.shape, bool) if steps.is_padding is None else ~steps.is_padding
        legal: Array = steps.mask
        return MaskRecord(
            _mark(self.offered, state, legal & real[..., None]),
            _mark(self.barred, state, ~legal & real[..., None]),
            _mark(self.terminal, next_state, steps.terminated & real),
        )

    def needs_mask(self) -> Array:
        """A flag for each state whose legal actions are unknown.

        If an action has been both legal and illegal in one state, the observation does not fix the
        mask, and no state can be trusted.
        """
        offered, barred, terminal = map(np.asarray, self)
        return ~(offered.any(-1) | terminal) | (offered & barred).any()
