"""Copies of a compiled environment for a caller in Python: one compiled call steps them all."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from qwell.envs.compiled import CompiledEnv, replace_where
from qwell.envs.layout import rows
from qwell.envs.layout.rows import GOAL, IDLE, REWARD, SKIP, TRUNCATED, Layout
from qwell.system import programs, runtime
from qwell.types import Array

BEGIN = -2  # in place of an action
BLOCK = 128  # steps whose chance a copy draws at once


def _tick(env: CompiledEnv, states: Any, told: Array) -> tuple[Any, Array]:
    """`told` is each copy's action and then its chance. Gives an outcome row, up to IDLE."""
    action, chance = told[:, 0].astype(jnp.int32), told[:, 1:]
    moved, *outcome = jax.vmap(env.step)(states, jnp.maximum(action, 0), chance)
    states = replace_where(action >= 0, moved, states)
    states = replace_where(action == BEGIN, jax.vmap(env.reset)(chance), states)
    view = [part for part in jax.vmap(env.observe)(states) if part is not None]
    return states, jnp.column_stack([part.astype(jnp.float32) for part in (*view, *outcome)])


class JaxVectorEnv:
    """Each copy has a generator of its own, so a seed's episode is the same among any others."""

    def __init__(self, env: Any, layout: Layout, count: int, time_limit: int | None) -> None:
        self._layout, self._time_limit = layout, time_limit or -1
        self._tick = programs.shared(_tick, env)
        self.views = np.zeros((count, layout.view_width), layout.row_type)
        self._generators = [np.random.default_rng(0)] * count
        self._chance = np.zeros((count, BLOCK, env.step_draws), np.float32)
        self._ages, self._copies = np.zeros(count, int), np.arange(count)
        self._told = np.zeros((count, 1 + env.step_draws), np.float32)
        blank = jax.tree.map(lambda x: np.zeros((count, *x.shape), x.dtype), env.state_shapes)
        self._states = jax.device_put(blank, runtime.host())

    def _call(self, actions: Array) -> Array:
        place = self._ages % BLOCK
        for copy in np.flatnonzero((place == 0) & (actions != SKIP)):
            self._generators[copy].random(dtype=np.float32, out=self._chance[copy])
        self._told[:, 0], self._told[:, 1:] = actions, self._chance[self._copies, place]
        self._states, result = self._tick(self._states, self._told)
        result = np.asarray(result)
        self.views[:] = result[:, : self._layout.view_width]
        return result

    def _begin(self, chosen: Array) -> None:
        self._ages[chosen] = 0
        self._call(np.where(chosen, BEGIN, SKIP))
        self._layout.require_legal_action(self.views[chosen])

    def reset(self, seeds: list[int]) -> None:
        self._generators[: len(seeds)] = map(np.random.default_rng, seeds)
        self._begin(self._copies < len(seeds))

    def step(self, actions: list[int], outcomes: Array, restart: bool = True) -> None:
        chosen = np.array(actions)
        moving = chosen != SKIP
        self._ages += moving
        outcomes[:, :IDLE], outcomes[:, IDLE], outcomes[:, GOAL] = self._call(chosen), 0, np.nan
        outcomes[self._ages == self._time_limit, TRUNCATED] = 1
        outcomes[~moving, REWARD:] = 0
        over = rows.ended(outcomes)
        self._layout.require_legal_action(self.views[moving & ~over])
        if restart and over.any():
            self._begin(over)

    def close(self) -> None:
        pass
