"""Evaluators score a Q-function in mid-run: on Python environments, or in one compiled program."""

from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np

from qwell.envs.compiled import CompiledEnv, replace_where
from qwell.envs.layout.rows import Layout, VectorEnv
from qwell.envs.task import Task
from qwell.evaluation.episode_policies import GreedyPolicy
from qwell.evaluation.episodes import episode_seeds, play_independent
from qwell.q_functions import actor_state
from qwell.q_functions.greedy import best_action, greedy_step
from qwell.runners.compiled_envs import EnvState, reset_envs, step_envs
from qwell.score import Score, joined
from qwell.system import programs
from qwell.types import Array, Parameters

COMPILED_BATCH = 50


class Evaluator(Protocol):
    batch_size: int  # it costs little more to play this many episodes than one

    def __call__(
        self, q: Any, parameters: Parameters, episodes: int, seed: Any, cap: int, gamma: float
    ) -> Score: ...


class HostEvaluator:
    """`layout` is that of the task trained on."""

    batch_size = 1

    def __init__(self, envs: VectorEnv, task: Task, layout: Layout) -> None:
        self._envs, self._task, self._layout = envs, task, layout

    def __call__(
        self, q: Any, parameters: Parameters, episodes: int, seed: Any, cap: int, gamma: float
    ) -> Score:
        policy = GreedyPolicy(q, parameters, self._task.layout, self._layout)
        seeds = episode_seeds(seed, episodes)
        return play_independent(self._task, self._envs, policy, seeds, cap, gamma)


class _Episodes(NamedTuple):
    time: Array
    envs: EnvState
    actor: Array | None
    is_live: Array
    is_terminated: Array
    returns: Array
    discounted: Array
    predicted: Array


def _play_batch(
    q: Any,
    env: CompiledEnv,
    parameters: Parameters,
    uniforms: Array,
    key: Array,
    gamma: Array,
    limit: Array,
) -> Any:
    def step(now: _Episodes) -> _Episodes:
        observation, mask = jax.vmap(env.observe)(now.envs.state)
        values, actor = greedy_step(q, parameters, observation, mask, now.actor)
        chance = jnp.zeros((COMPILED_BATCH, env.step_draws), jnp.float32)
        if env.step_draws:
            chance = jax.random.uniform(
                jax.random.fold_in(key, now.time), chance.shape, jnp.float32
            )
        stepped = step_envs(
            env, now.envs, best_action(q, values).astype(jnp.int32), chance, limit + 1
        )
        reward = jnp.where(now.is_live, stepped.reward, 0)
        return _Episodes(
            time=now.time + 1,
            envs=replace_where(now.is_live, stepped.envs, now.envs),
            actor=None if actor is None else actor_state.after_reward(actor, stepped.reward),
            is_live=now.is_live & ~stepped.is_last,
            is_terminated=now.is_terminated | (now.is_live & (stepped.discount == 0)),
            returns=now.returns + reward,
            discounted=now.discounted + gamma**now.time * reward,
            predicted=jnp.where(now.time == 0, values.max(-1), now.predicted),
        )

    zeros = jnp.zeros(COMPILED_BATCH, jnp.float32)
    actor = actor_state.initial(q, COMPILED_BATCH) if actor_state.has_memory(q) else None
    start = _Episodes(0, reset_envs(env, uniforms), actor, zeros == 0, zeros > 0, *[zeros] * 3)
    end = jax.lax.while_loop(lambda now: now.is_live.any() & (now.time < limit), step, start)
    return end._replace(time=None, envs=end.envs._replace(state=None), actor=None)


class CompiledEvaluator:
    batch_size = COMPILED_BATCH

    def __init__(self, env: CompiledEnv, time_limit: int | None, device: Any) -> None:
        self._env, self._time_limit, self._device = env, time_limit, device
        self._program: Any = None

    def __call__(
        self, q: Any, parameters: Parameters, episodes: int, seed: Any, cap: int, gamma: float
    ) -> Score:
        self._program = self._program or programs.shared(_play_batch, q, env=self._env)
        rng, scores = np.random.default_rng(seed), []
        limit = np.int32(min(cap, self._time_limit or cap))
        parameters = jax.device_put(parameters, self._device)
        unknown = np.full(COMPILED_BATCH, np.nan)
        for _ in range(0, episodes, COMPILED_BATCH):
            uniforms = rng.random((COMPILED_BATCH, self._env.reset_draws), np.float32)
            key = rng.integers(2**32, size=2, dtype=np.uint32)
            end = self._program(self._env, parameters, uniforms, key, np.float32(gamma), limit)
            end = jax.device_get(end)
            score = Score(
                returns=end.returns.astype(float),
                discounted=end.discounted,
                lengths=end.envs.age,
                capped=end.is_live & (limit != self._time_limit),
                truncated=~end.is_terminated,
                predicted=end.predicted,
                goals=unknown,
                signatures=unknown,
            )
            scores.append(score)
        return joined(scores, episodes)
