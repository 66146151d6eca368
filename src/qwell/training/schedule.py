"""Everything that goes by the clock: ε, the learning rate, and when updates are due."""

import math
from dataclasses import dataclass, field

import numpy as np

from qwell.algorithms.algorithm import Algorithm
from qwell.config import Config
from qwell.maths import epsilon_greedy
from qwell.types import Array, ExplorationNoise, Hyperparameters, Schedule, Timeline

SLOWDOWN_STEPS = 50_000  # the rate falls as 1/√(1 + steps / this), since the end may be unknown
LAST_RATE = 0.01  # the share of it that is left at the end
LEAST_ITERATIONS = 25  # so that a short run still has a curve


@dataclass
class Clock:
    steps: int = 0
    episodes: int = 0
    unrewarded: int = 0  # the steps that passed before the first reward
    # The first and last step over which the learning rate falls, once progress has ended.
    cooling: tuple[int, int] | None = None
    holds: epsilon_greedy.Holds = field(default_factory=epsilon_greedy.Holds)


def last_step(config: Config, clock: Clock) -> int | None:
    return config.steps or (clock.cooling[1] if clock.cooling else None)


def updates_by(config: Config, steps: Array) -> Array:
    """How many updates are due in all, once so many steps have been taken."""
    whole_window = (config.window - 1) * config.envs if config.replay else 0
    learning = np.maximum(steps - max(config.warmup, whole_window), 0)
    return (learning / config.train_every).astype(np.int64)


def elapsed(config: Config, clock: Clock, steps: Array) -> Array:
    """The share of the run that is over, or 0 while its end is unknown."""
    if config.steps:
        return steps / config.steps
    if config.episodes:
        return np.full(np.shape(steps), clock.episodes / config.episodes)
    if clock.cooling:
        return (steps - clock.cooling[0]) / (clock.cooling[1] - clock.cooling[0])
    return np.zeros(np.shape(steps))


def next_rollouts(config: Config, clock: Clock, most: int, deadline: float) -> int:
    """The number of rollouts in the next iteration, which should end by the step `deadline`."""
    steps = min(most * config.rollout_steps, deadline - clock.steps)
    if end := last_step(config, clock):
        steps = min(steps, end / LEAST_ITERATIONS, end - clock.steps)
    # What goes by episodes is scheduled an iteration ahead, so an iteration must span few of them.
    length = max(clock.steps / (clock.episodes + config.envs), 1)
    if config.episodes:
        left = config.episodes - clock.episodes
        steps = min(steps, length * min(config.episodes / LEAST_ITERATIONS, left / 2))
    if config.epsilon_schedule == "per-episode" and config.epsilon_factor < 1:
        steps = min(steps, length * 0.02 / (1 - config.epsilon_factor))
    return max(math.ceil(steps / config.rollout_steps), 1)


def make_timeline(config: Config, clock: Clock, rollouts: int) -> Timeline:
    steps = clock.steps + config.envs * np.arange(rollouts * config.rollout).reshape(rollouts, -1)
    delay = clock.unrewarded if config.await_reward else 0
    if config.steps:
        delay = min(delay, config.steps // 2)
    pace = max(SLOWDOWN_STEPS, 2 * (config.epsilon_steps or 0))
    return Timeline(
        steps=steps,
        ends=steps[:, 0] + config.rollout_steps,
        elapsed=elapsed(config, clock, steps),
        updates=updates_by(config, steps),
        slowdown=(1 + (steps[:, 0] - delay) / pace) ** -0.5,
        episodes=clock.episodes,
        warmup=config.warmup,
        delay=delay,
        has_budget=bool(config.steps or config.episodes),
    )


def make_schedule(
    algorithm: Algorithm,
    values: Hyperparameters,
    config: Config,
    clock: Clock,
    rollouts: int,
    rng: np.random.Generator,
) -> Schedule:
    """The schedules of the next rollouts, stacked."""
    timeline, holds = make_timeline(config, clock, rollouts), algorithm.exploration.hold_actions
    epsilon = algorithm.exploration.epsilon(timeline, values, config.envs)
    explore, uniform, _ = epsilon_greedy.draw_noise(
        rng, epsilon.reshape(timeline.steps.size, -1), config.envs, clock.holds if holds else None
    )
    shape = (rollouts, config.rollout, config.envs)
    fall = np.ones(rollouts)
    if config.anneal:
        fall = np.maximum(timeline.remaining, LAST_RATE) * timeline.slowdown
    decay = values.trace_decay
    return Schedule(
        exploration=ExplorationNoise(explore.reshape(shape), uniform.reshape(shape)),
        epsilon=epsilon_greedy.random_share(epsilon[:, 0], holds).mean(-1).astype(np.float32),
        gamma=np.full(rollouts, values.gamma, np.float32),
        trace_decay=None if decay is None else np.full(rollouts, decay, np.float32),
        learning_rate=(values.learning_rate * fall).astype(np.float32),
        updates=(updates_by(config, timeline.ends) - timeline.updates[:, 0]).astype(np.int32),
        draws=algorithm.draw(rng, timeline, values),
    )
