"""Play whole episodes without learning.

Episodes run in waves, one to a copy and each with its seed given beforehand, so that short ones
are not favoured and two policies can meet the same ones.
"""

import contextlib
import inspect
import math
from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple, Protocol, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np

from qwell.agent.programs import recall, recall_program, values_program
from qwell.envs.compiled import CompiledEnv, replace_where
from qwell.envs.layout import rows
from qwell.envs.layout.rows import GOAL, REWARD, SKIP, TERMINATED, Layout, VectorEnv
from qwell.envs.task import Task
from qwell.errors import InputError
from qwell.loops.compiled import begin, move
from qwell.maths import policies
from qwell.models import mind as minds
from qwell.score import Score, joined
from qwell.system import programs, runtime
from qwell.types import Array, Parameters

LONGEST_EPISODE = 10_000  # where the environment has no time limit
COMPILED_WAVE = 50
HASH_FACTOR = np.uint64(0x9E3779B97F4A7C15)

# From [copy, view_width], the tick and the last rewards to actions and the values expected.
Policy: TypeAlias = Callable[[Array, int, Array], tuple[Array, Array]]


class StepRecord(NamedTuple):
    """One step of every live episode, for those who watch an evaluation."""

    episodes: Array
    views: Array
    actions: Array
    values: Array
    outcomes: Array


class Evaluator(Protocol):
    wave: int  # it costs little more to play this many episodes than one

    def __call__(self, parameters: Parameters, episodes: int, seed: Any, cap: int) -> Score: ...


def episode_seeds(seed: Any, episodes: int) -> list[int]:
    return (np.random.SeedSequence(seed).generate_state(episodes) >> 2).tolist()


class GreedyPolicy:
    """`own` is the agent's layout, where that is not the task's."""

    def __init__(
        self, q: Any, parameters: Parameters, layout: Layout, own: Layout | None = None
    ) -> None:
        self._program = values_program(q, layout.width)
        self._parameters, own = runtime.placed(parameters, q), own or layout
        self._q, self._width = q, layout.width
        self._recall = recall_program(q, layout.width) if minds.remembers(q) else None
        self._shift = (layout.observations.start - own.observations.start).astype(np.float32)
        # Where each of the task's actions is among the agent's, or else −1.
        places = np.arange(layout.actions.count) + layout.actions.first - own.actions.first
        known = (places >= 0) & (places < own.actions.count)
        alike = known.all() and len(places) == own.actions.count
        self._places = None if alike else np.where(known, places, -1)

    def values(self, views: Array, tick: int, rewards: Array) -> Array:
        """An agent with memory takes it that the best action will be taken."""
        seen = views.astype(np.float32)
        seen[:, : self._width] += self._shift
        if self._recall:
            self._mind: Array = self._mind if tick else minds.blank(self._q, len(views))
            told = (seen, self._mind, rewards.astype(np.float32))
            values, self._mind = self._recall(self._parameters, *told)
            return np.asarray(values)
        if self._places is None:
            return np.asarray(self._program(self._parameters, seen))
        observation, mask = rows.split_view(seen, self._width)
        values = np.asarray(self._program(self._parameters, observation))[:, self._places]
        return policies.legal(np.where(self._places < 0, -np.inf, values), mask)

    def __call__(self, views: Array, tick: int, rewards: Array) -> tuple[Array, Array]:
        values = self.values(views, tick, rewards)
        return values.argmax(-1), values.max(-1)


def told_of_masks(policy: Callable[..., Any], actions: int) -> Callable[[Any, Array | None], Any]:
    """A rule as a function of observation and mask. It gets the mask if it has such a parameter."""
    with contextlib.suppress(ValueError):  # some built-in functions have no signature
        if "mask" in inspect.signature(policy).parameters:
            return lambda seen, mask: policy(
                seen, mask=np.ones(actions, bool) if mask is None else mask
            )
    return lambda seen, mask: policy(seen)


class FunctionPolicy:
    """For the first copy alone, since the function may remember what it has seen."""

    def __init__(self, policy: Callable[[Any], Any], layout: Layout) -> None:
        self._policy, self._layout = policy, layout
        self._ask = told_of_masks(policy, layout.actions.count)

    def __call__(self, views: Array, tick: int, rewards: Array) -> tuple[Array, Array]:
        layout = self._layout
        if tick == 0 and hasattr(self._policy, "reset"):
            self._policy.reset()
        row, mask = rows.split_view(views[0], layout.width)
        action = self._ask(layout.observations.restore(row, mask), mask)
        actions = np.full(len(views), layout.actions.index(action))
        return actions, np.full(len(views), np.nan)


def play(
    copies: VectorEnv,
    layout: Layout,
    choose: Policy,
    seeds: list[int],
    cap: int,
    gamma: float,
    wave: int | None = None,
    watch: Callable[[StepRecord], None] | None = None,
    first: int = 0,
) -> Score:
    """`watch` is told of the episodes by number, counted from `first`."""
    wave = wave or len(copies.views)
    waves = (
        _play_wave(copies, layout, choose, seeds[at : at + wave], first + at, cap, gamma, watch)
        for at in range(0, len(seeds), wave)
    )
    return joined(list(waves))


def play_independent(
    task: Task,
    copies: VectorEnv,
    choose: Policy,
    seeds: list[int],
    cap: int,
    gamma: float,
    watch: Callable[[StepRecord], None] | None = None,
    first: int = 0,
) -> Score:
    """As `play`, but on one copy if the copies turn out to repeat each other.

    Equal episodes are chance if a seed fixes its episode. If not, each copy may be drawing the
    same numbers from a generator of its own.
    """
    run = partial(play, copies, task.layout, choose, cap=cap, gamma=gamma)
    wave, scores = min(len(copies.views), len(seeds)), []
    if task.envs_may_repeat is None and wave > 1:
        ticks: list[StepRecord] = []
        score = run(seeds[:wave], watch=ticks.append if watch else None, first=first)
        again = run(seeds[:1]) if score.distinct < wave else score
        task.envs_may_repeat = bool(again.signatures[0] != score.signatures[0])
        if not task.envs_may_repeat:
            scores, seeds, first = [score], seeds[wave:], first + wave
            for tick in ticks if watch else ():
                watch(tick)  # type: ignore[misc]
    if seeds:
        at_once = 1 if task.envs_may_repeat else None
        scores.append(run(seeds, wave=at_once, watch=watch, first=first))
    return joined(scores)


@cache
def _odd_numbers(count: int) -> Array:
    return np.random.default_rng(0).integers(2**64, size=count, dtype=np.uint64) | np.uint64(1)


def _digest(rows: Array) -> Array:
    """A hash of each row's bits."""
    words = np.ascontiguousarray(rows, np.result_type(rows, np.float32)).view(np.uint32)
    return words @ _odd_numbers(words.shape[1])


def _play_wave(
    copies: VectorEnv,
    layout: Layout,
    choose: Policy,
    seeds: list[int],
    first: int,
    cap: int,
    gamma: float,
    watch: Callable[[StepRecord], None] | None,
) -> Score:
    count = len(copies.views)
    live, finished = np.arange(count) < len(seeds), np.zeros(count, bool)
    returns, discounted, weight = np.zeros(count), np.zeros(count), np.ones(count)
    lengths, goals = np.zeros(count, int), np.full(count, np.nan)
    outcomes = np.zeros((count, layout.outcome_width), layout.row_type)
    tick, doing = -1, "an evaluation episode"
    try:
        copies.reset(seeds)
        signatures = _digest(copies.views)
        for tick in range(cap):
            views = copies.views[live]
            if problem := layout.problem(views, None):
                raise InputError(problem[1])
            actions, values = choose(copies.views, tick, outcomes[:, REWARD])
            if tick == 0:
                predicted = values
            copies.step(np.where(live, actions, SKIP).tolist(), outcomes, restart=False)
            reward = np.where(live, outcomes[:, REWARD], 0)
            if not math.isfinite(reward.sum()):
                raise InputError(rows.BAD_REWARD.format(reward.sum()))
            returns += reward
            discounted += weight * reward
            weight *= gamma * (1 - outcomes[:, TERMINATED])
            lengths += live
            signatures = np.where(live, HASH_FACTOR * signatures + _digest(outcomes), signatures)
            if layout.goal:
                goals = np.where(live & ~np.isnan(outcomes[:, GOAL]), outcomes[:, GOAL], goals)
            if watch:
                episodes = first + np.flatnonzero(live)
                watch(StepRecord(episodes, views, actions[live], values[live], outcomes[live]))
            finished |= live & (outcomes[:, TERMINATED] == 1)
            live &= ~rows.ended(outcomes)
            if not np.count_nonzero(live):
                break
    except InputError as error:
        raise rows.at_step(tick + 1, doing, error) from error
    score = Score(returns, discounted, lengths, live, ~finished, predicted, goals, signatures)
    return joined([score], len(seeds))


class HostEvaluator:
    wave = 1

    def __init__(self, q: Any, copies: VectorEnv, task: Task, gamma: float, own: Layout) -> None:
        self._q, self._copies, self._task, self._gamma, self._own = q, copies, task, gamma, own

    def __call__(self, parameters: Parameters, episodes: int, seed: Any, cap: int) -> Score:
        choose = GreedyPolicy(self._q, parameters, self._task.layout, self._own)
        seeds = episode_seeds(seed, episodes)
        return play_independent(self._task, self._copies, choose, seeds, cap, self._gamma)


def _compiled_wave(
    q: Any,
    env: CompiledEnv,
    parameters: Parameters,
    uniforms: Array,
    key: Array,
    gamma: Array,
    limit: Array,
) -> Any:
    def tick(carry: Any) -> Any:
        time, world, live, finished, returns, discounted, predicted, mind = carry
        observation, mask = jax.vmap(env.observe)(world.state)
        values, mind = recall(q, parameters, observation, mask, mind)
        chance = jnp.zeros((COMPILED_WAVE, 0))
        if env.step_draws:
            shape = (COMPILED_WAVE, env.step_draws)
            chance = jax.random.uniform(jax.random.fold_in(key, time), shape, jnp.float32)
        moved = move(env, world, values.argmax(-1).astype(jnp.int32), chance, limit + 1)
        reward = jnp.where(live, moved.reward, 0)
        return (
            time + 1,
            replace_where(live, moved.world, world),
            live & (moved.terminated < 1) & ~moved.truncated,
            finished | (live & (moved.terminated == 1)),
            returns + reward,
            discounted + gamma**time * reward,
            jnp.where(time == 0, values.max(-1), predicted),
            None if mind is None else minds.after_outcome(mind, moved.reward),
        )

    zeros = jnp.zeros(COMPILED_WAVE, jnp.float32)
    mind = minds.blank(q, COMPILED_WAVE) if minds.remembers(q) else None
    start = (0, begin(env, uniforms), zeros == 0, zeros > 0, zeros, zeros, zeros, mind)
    _, world, live, finished, returns, discounted, predicted, _ = jax.lax.while_loop(
        lambda carry: carry[2].any() & (carry[0] < limit), tick, start
    )
    return returns, discounted, world.age, live, ~finished, predicted


class CompiledEvaluator:
    wave = COMPILED_WAVE

    def __init__(
        self, q: Any, env: CompiledEnv, gamma: float, time_limit: int | None, device: Any = None
    ) -> None:
        self._device, self._play = device, programs.shared(_compiled_wave, q, env=env)
        self._env, self._gamma, self._time_limit = env, np.float32(gamma), time_limit

    def __call__(self, parameters: Parameters, episodes: int, seed: Any, cap: int) -> Score:
        rng, waves = np.random.default_rng(seed), []
        limit = np.int32(min(cap, self._time_limit or cap))
        parameters = jax.device_put(parameters, self._device)
        for _ in range(0, episodes, COMPILED_WAVE):
            uniforms = rng.random((COMPILED_WAVE, self._env.reset_draws), np.float32)
            key = rng.integers(2**32, size=2, dtype=np.uint32)
            returns, discounted, lengths, live, truncated, predicted = jax.device_get(
                self._play(self._env, parameters, uniforms, key, self._gamma, limit)
            )
            capped = live & (limit != self._time_limit)
            unknown = np.full(COMPILED_WAVE, np.nan)  # the goals and the signatures
            columns = (discounted, lengths, capped, truncated, predicted, unknown, unknown)
            waves.append(Score(returns.astype(float), *columns))
        return joined(waves, episodes)
