"""A JAX environment as a vector env for callers in Python: one compiled call steps them all."""

import jax
import jax.numpy as jnp
import numpy as np

from qwell.envs.compiled import EnvState, replace_where
from qwell.envs.compiled.jax_envs import JaxEnv
from qwell.envs.layout import rows
from qwell.envs.layout.rows import GOAL, IS_LAST, IS_PADDING, ORDINARY_STEP, REWARD, SKIP, Layout
from qwell.system import programs, runtime

RESET = -2  # in place of an action
BLOCK = 128  # how many steps' random numbers an env draws at once


def _step_all(env: JaxEnv, states: EnvState, inputs: jax.Array) -> tuple[EnvState, jax.Array]:
    """From each env's action and random numbers to its outcome row, as far as IS_LAST."""
    levels, uniforms = inputs[:, : -env.step_draws].astype(jnp.int32), inputs[:, -env.step_draws :]
    action = levels[:, 0]
    taken = jnp.maximum(levels, 0).reshape(-1, *env.actions.parts.shape)
    moved, reward, terminated, truncated = jax.vmap(env.step)(states, taken, uniforms)
    discount = 1 - terminated.astype(jnp.float32)
    outcome = (reward, discount, jnp.logical_or(discount == 0, truncated))
    states = replace_where(action >= 0, moved, states)
    states = replace_where(action == RESET, jax.vmap(env.reset)(uniforms), states)
    view = [part for part in jax.vmap(env.observe)(states) if part is not None]
    return states, jnp.column_stack([part.astype(jnp.float32) for part in (*view, *outcome)])


class JaxVectorEnv:
    """Each env has its own generator, so a seed gives one episode whatever runs beside it."""

    def __init__(self, env: JaxEnv, layout: Layout, num_envs: int, time_limit: int | None) -> None:
        self._layout = layout
        self._time_limit = time_limit or -1
        self._step_all = programs.shared(_step_all, env)
        self.views = np.zeros((num_envs, layout.view_width), layout.row_type)
        self._generators = [np.random.default_rng(0)] * num_envs
        self._uniforms = np.zeros((num_envs, BLOCK, env.step_draws), np.float32)
        self._lengths = np.zeros(num_envs, int)
        self._indices = np.arange(num_envs)
        self._inputs = np.zeros(
            (num_envs, len(env.actions.parts.sizes) + env.step_draws), np.float32
        )
        blank = jax.tree.map(lambda x: np.zeros((num_envs, *x.shape), x.dtype), env.state_shapes)
        self._states = jax.device_put(blank, runtime.host())

    def _call(self, actions: np.ndarray) -> np.ndarray:
        """`actions` is [env, part], or [env, 1] for all the parts alike."""
        place = self._lengths % BLOCK
        for index in np.flatnonzero((place == 0) & (actions[:, 0] != SKIP)):
            self._generators[index].random(dtype=np.float32, out=self._uniforms[index])
        draws = self._uniforms.shape[-1]
        self._inputs[:, :-draws] = actions
        self._inputs[:, -draws:] = self._uniforms[self._indices, place]
        self._states, result = self._step_all(self._states, self._inputs)
        result = np.asarray(result)
        self.views[:] = result[:, : self._layout.view_width]
        return result

    def _restart(self, chosen: np.ndarray) -> None:
        self._lengths[chosen] = 0
        self._call(np.where(chosen, RESET, SKIP)[:, None])
        self._layout.require_legal_action(self.views[chosen])

    def reset(self, seeds: list[int]) -> None:
        self._generators[: len(seeds)] = map(np.random.default_rng, seeds)
        self._restart(self._indices < len(seeds))

    def step(self, actions: list[int], outcomes: np.ndarray, restart: bool = True) -> None:
        chosen = rows.as_array(actions, self._layout.actions.parts.shape).reshape(len(actions), -1)
        moving = chosen[:, 0] != SKIP
        self._lengths += moving
        outcomes[:, :IS_PADDING] = self._call(chosen)
        outcomes[:, IS_PADDING] = 0
        outcomes[:, GOAL] = np.nan
        outcomes[self._lengths == self._time_limit, IS_LAST] = 1
        outcomes[~moving, REWARD:] = ORDINARY_STEP
        over = rows.ended(outcomes)
        self._layout.require_legal_action(self.views[moving & ~over])
        if restart and over.any():
            self._restart(over)

    def close(self) -> None:
        pass
