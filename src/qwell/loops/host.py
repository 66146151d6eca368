"""The loop for Python environments: one compiled call a tick to act, and one a round to learn."""

from collections.abc import Callable, Generator
from functools import lru_cache
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from qwell.envs import rows
from qwell.envs.rows import IDLE, REWARD, TERMINATED, TRUNCATED, Copies, Layout
from qwell.errors import InputError
from qwell.learners import Learner
from qwell.loops.chunk import Chunk, Pulse, choose, known_mask
from qwell.types import Array, Dice, Parameters, Plan, Trajectory

DICE = len(Dice._fields)


@lru_cache(maxsize=32)
def _programs(learner: Learner, width: int, idles: bool) -> tuple[Callable[..., Any], ...]:
    """Each array that crosses from Python costs microseconds, so they cross packed."""

    def act(parameters: Parameters, noise: Array | None, seen: Array) -> Array:
        observation, mask = rows.split_view(seen[:, :-DICE], width)
        dice = Dice(*seen[:, -DICE:].T)
        return jnp.stack(choose(learner, parameters, observation, mask, dice, noise))

    def learn(state: Any, seen: Array, chosen: Array, outcomes: Array, plan: Plan) -> Any:
        observation, mask = rows.split_view(seen[..., :-DICE], width)
        next_observation, next_mask = rows.split_view(outcomes[..., :REWARD], width)
        steps = Trajectory(
            observation=observation,
            mask=mask,
            action=chosen[:, 0],
            on_policy=chosen[:, 1] > 0,
            reward=outcomes[..., REWARD],
            terminated=outcomes[..., TERMINATED],
            truncated=outcomes[..., TRUNCATED] > 0,
            next_observation=next_observation,
            next_mask=known_mask(next_mask, mask),
            idle=outcomes[..., IDLE] > 0 if idles else None,
        )
        state, stats = learner.learn(state, steps, plan)
        return state, jnp.stack(stats)

    return jax.jit(act), jax.jit(learn, donate_argnums=0)


class HostLoop:
    world = None

    def __init__(self, learner: Learner, copies: Copies, layout: Layout, idles: bool) -> None:
        self.copies, self._layout, self._idles = copies, layout, idles
        self._act, self._learn = _programs(learner, layout.width, idles)

    def start(self, rng: np.random.Generator) -> None:
        try:
            self.copies.reset(rng.integers(2**30, size=len(self.copies.views)).tolist())
        except InputError as error:
            raise rows.at_step(0, "training", error) from error

    def advance(
        self, state: Any, plan: Plan, steps: int, rng: np.random.Generator, pulse: Pulse
    ) -> tuple[Any, Chunk]:
        ticks, step = self.ticks(state, plan, steps, pulse), self.copies.step
        while True:
            try:
                actions, outcomes = next(ticks)
            except StopIteration as end:
                return end.value
            try:
                step(actions, outcomes)
            except InputError as error:
                raise rows.at_step(steps + 1, "training", error) from error
            steps += len(actions)

    def ticks(
        self, state: Any, plan: Plan, steps: int, pulse: Pulse
    ) -> Generator[tuple[list[int], Array], None, tuple[Any, Chunk]]:
        """Yield each tick's actions, with the rows that the caller must fill by taking them."""
        layout, copies, act = self._layout, self.copies, self._act
        rounds, ticks, count = plan.dice.pick.shape
        columns, structure = jax.tree.flatten(plan._replace(dice=None))  # type: ignore[arg-type]
        dice = np.stack(plan.dice, -1)
        endings = np.zeros((rounds, ticks, count, -REWARD))
        stats = []
        for index in range(rounds):
            this = jax.tree.unflatten(structure, [column[index, ...] for column in columns])
            parameters, noise = state.parameters, this.draws.get("acting")
            noise = noise if noise is None else jax.device_put(noise)
            seen = np.empty((ticks, count, layout.view_width + DICE), np.float32)
            seen[..., -DICE:] = dice[index]
            views = seen[..., :-DICE]
            chosen = np.empty((ticks, 2, count), np.int32)
            outcomes = np.empty((ticks, count, layout.outcome_width))
            for tick in range(ticks):
                views[tick] = copies.views
                chosen[tick] = np.asarray(act(parameters, noise, seen[tick]))
                yield chosen[tick, 0].tolist(), outcomes[tick]
            self._require_sound(seen, outcomes, steps)
            state, learnt = self._learn(state, seen, chosen, outcomes.astype(np.float32), this)
            endings[index] = outcomes[..., REWARD:]
            stats.append(np.asarray(learnt))
            steps += ticks * count
            if pulse(steps):
                break
        endings = endings[: len(stats)].reshape(-1, count, -REWARD)
        idle = endings[..., IDLE] > 0 if self._idles else None
        return state, Chunk(endings[..., REWARD], rows.ended(endings), idle, np.array(stats))

    def _require_sound(self, seen: Array, outcomes: Array, steps: int) -> None:
        width, count = self._layout.width, outcomes[..., 0].size
        views = np.concatenate([outcomes[..., :width], seen[..., :width]]).reshape(-1, width)
        if problem := self._layout.problem(views, outcomes[..., REWARD].ravel()):
            raise rows.at_step(steps + problem[0] % count + 1, "training", problem[1])
