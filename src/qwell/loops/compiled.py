"""The loop for JAX environments: playing, replay and learning all in one compiled program."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from qwell.envs.compiled import CompiledEnv, replace_where
from qwell.envs.layout import rows
from qwell.learners import Learner
from qwell.loops.chunk import Chunk, Pulse, choose, known_mask
from qwell.models import mind as minds
from qwell.system import programs
from qwell.types import Array, Dice, Plan, Stats, Trajectory

NO_LIMIT = 2**31 - 1


class World(NamedTuple):
    state: Any  # [copy, ...]
    age: Array
    mind: Array | None = None


class Move(NamedTuple):
    world: World
    reward: Array
    terminated: Array
    truncated: Array


def move(env: CompiledEnv, world: World, action: Array, uniforms: Array, limit: Array) -> Move:
    state, reward, terminated, truncated = jax.vmap(env.step)(world.state, action, uniforms)
    age = world.age + 1
    numbers = (reward.astype(jnp.float32), terminated.astype(jnp.float32))
    return Move(World(state, age), *numbers, truncated | (age >= limit))


def begin(env: CompiledEnv, uniforms: Array) -> World:
    return World(jax.vmap(env.reset)(uniforms), jnp.zeros(len(uniforms), jnp.int32))


def _fault(steps: Trajectory) -> Array:
    """For each step, 1 for a bad observation, 2 for a bad reward, 3 for a bad mask, or 0."""
    stuck = False if steps.mask is None else ~steps.mask.any(-1)
    finite = (jnp.isfinite(steps.observation) & jnp.isfinite(steps.next_observation)).all(-1)
    code = jnp.where(finite, jnp.where(jnp.isfinite(steps.reward), 3 * stuck, 2), 1)
    return code.astype(jnp.int8)


FAULTS = {
    1: "The observation is NaN or infinite. Every value must be finite.",
    2: "The reward is NaN or infinite. It must be finite.",
    3: rows.NO_LEGAL_ACTION,
}


def _advance(
    learner: Learner,
    env: CompiledEnv,
    state: Any,
    world: World,
    plans: Plan,
    uniforms: Array,
    rounds: Array,
    limit: Array,
) -> Any:
    def one_round(index: Array, carry: Any) -> Any:
        state, world, records = carry
        plan, chance = jax.tree.map(lambda stacked: stacked[index], (plans, uniforms))

        def tick(world: World, drawn: tuple[Dice, Array]) -> tuple[World, Trajectory]:
            dice, chance = drawn
            observation, mask = jax.vmap(env.observe)(world.state)
            noise = plan.draws.get("acting")
            action, on_policy, cue, mind = choose(
                learner.q, state.parameters, observation, mask, dice, noise, world.mind
            )
            moved = move(env, world, action, chance[:, : env.step_draws], limit)
            next_observation, next_mask = jax.vmap(env.observe)(moved.world.state)
            next_mask = known_mask(next_mask, mask)
            step = Trajectory(
                observation,
                mask,
                action,
                on_policy,
                *moved[1:],
                next_observation,
                next_mask,
                cue=cue,
            )
            fresh = begin(env, chance[:, env.step_draws :])
            mind = None if mind is None else minds.after_outcome(mind, step.reward, step.ended)
            return replace_where(step.ended, fresh, moved.world)._replace(mind=mind), step

        before = None if world.mind is None else minds.carry_of(world.mind)
        world, steps = jax.lax.scan(tick, world, (plan.dice, chance))
        state, stats = learner.learn(state, steps._replace(carry=before), plan)
        record = (steps.reward, steps.ended, _fault(steps), jnp.stack(stats))
        return (
            state,
            world,
            jax.tree.map(lambda kept, new: kept.at[index].set(new), records, record),
        )

    shape = plans.dice.pick.shape
    each_step = (jnp.zeros(shape, dtype) for dtype in (jnp.float32, bool, jnp.int8))
    records = (*each_step, jnp.zeros((shape[0], len(Stats._fields)), jnp.float32))
    return jax.lax.fori_loop(0, rounds, one_round, (state, world, records))


class CompiledLoop:
    def __init__(
        self,
        learner: Learner,
        env: CompiledEnv,
        copies: int,
        most_rounds: int,
        limit: int | None,
        device: Any = None,
    ) -> None:
        self._learner, self._env, self._copies = learner, env, copies
        self._most_rounds, self._limit = most_rounds, np.int32(limit or NO_LIMIT)
        self.world: Any = None
        self._device = device
        self._advance = programs.shared(_advance, learner, donate=1, env=env)

    def start(self, rng: np.random.Generator) -> None:
        uniforms = rng.random((self._copies, self._env.reset_draws), np.float32)
        # Through NumPy, so that the first call has the same types as all later ones.
        world = jax.device_get(
            programs.shared(begin, env=self._env)(self._env, jax.device_put(uniforms, self._device))
        )
        mind = minds.blank(self._learner.q, self._copies) if self._learner.cued else None
        self.world = jax.device_put(world._replace(mind=mind), self._device)

    def advance(
        self, state: Any, plan: Plan, steps: int, rng: np.random.Generator, pulse: Pulse
    ) -> tuple[Any, Chunk]:
        env, rounds = self._env, len(plan.updates)
        shape = (*plan.dice.pick.shape, env.step_draws + env.reset_draws)
        drawn = (plan, rng.random(shape, np.float32))
        if rounds < self._most_rounds:  # one shape means one program
            drawn = jax.tree.map(self._pad, drawn)
        state, self.world, records = self._advance(
            env, state, self.world, *drawn, np.int32(rounds), self._limit
        )
        reward, ended, fault, stats = (np.asarray(record)[:rounds] for record in records)
        if fault.any():
            first = int(np.flatnonzero(fault)[0])
            raise rows.at_step(steps + first + 1, "training", FAULTS[fault.flat[first]])
        pulse(steps + reward.size)
        by_copy = (-1, self._copies)
        return state, Chunk(reward.reshape(by_copy), ended.reshape(by_copy), None, stats)

    def _pad(self, stacked: Array) -> Array:
        padded = np.zeros((self._most_rounds, *stacked.shape[1:]), stacked.dtype)
        padded[: len(stacked)] = stacked
        return padded
