"""Everything that goes by the clock: ε, the learning rate, and when updates and copies are due."""

from dataclasses import dataclass, field

import numpy as np

from qwell.config import Config
from qwell.learners import Learner
from qwell.maths import exploration
from qwell.types import Array, Dice, Plan

SLOWDOWN_STEPS = 50_000  # the rate falls as 1/√(1 + steps / this), for want of a known end
LAST_RATE = 0.01  # the share of it that is left at the end
FIT_INPUTS_STEPS = 10_000
EPSILON_SHARE = 0.4  # of a budget in episodes


@dataclass
class Clock:
    steps: int = 0
    episodes: int = 0
    unrewarded: int = 0  # the steps that passed before the first reward
    cooling: tuple[int, int] | None = None  # the first and last step, once progress has ended
    holds: exploration.Holds = field(default_factory=exploration.Holds)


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


def delay(config: Config, clock: Clock) -> int:
    """The steps for which ε and the learning rate stood still: at most half of a budget."""
    waited = clock.unrewarded if config.await_reward else 0
    return min(waited, config.steps // 2) if config.steps else waited


def epsilon(config: Config, clock: Clock, steps: Array) -> Array:
    ends = (config.epsilon_start, config.epsilon_end)
    if config.epsilon_steps:
        share = (steps - delay(config, clock)) / config.epsilon_steps
    else:
        share = elapsed(config, clock, steps) / EPSILON_SHARE
    match config.epsilon_schedule:
        case "linear":
            value = exploration.linear_epsilon(*ends, share)
        case "exponential":
            value = exploration.exponential_epsilon(*ends, share)
        case "per-episode":
            value = exploration.multiplied_epsilon(*ends, config.epsilon_factor, clock.episodes)
        case "per-update":
            count = updates_by(config, steps)
            value = exploration.multiplied_epsilon(*ends, config.epsilon_factor, count)
        case "ladder":
            rungs = exploration.ladder_epsilon(config.epsilon_start, config.envs)
            return np.where(steps[:, None] < config.warmup, 1.0, rungs)
        case _:
            value = config.epsilon_start
    return np.where(steps < config.warmup, 1.0, value)


def target_mix(config: Config, before: Array, after: Array) -> Array:
    if config.target_update == "soft":
        return -np.expm1((before - after) / config.target_every)
    return after // config.target_every > before // config.target_every


def make_plan(
    config: Config, learner: Learner, clock: Clock, rounds: int, rng: np.random.Generator
) -> Plan:
    """The plans of the next rounds, stacked."""
    ticks = clock.steps + config.envs * np.arange(rounds * config.rollout)
    before = ticks[:: config.rollout]
    after = before + config.round_steps
    epsilons = epsilon(config, clock, ticks)
    dice = exploration.roll(
        rng, epsilons, config.envs, clock.holds if config.hold_actions else None
    )
    random_shares = exploration.random_share(epsilons[:: config.rollout], config.hold_actions)
    left = 1 - np.minimum(elapsed(config, clock, before), 1)
    learning = before - delay(config, clock)
    slowdown = (1 + learning / max(SLOWDOWN_STEPS, 2 * (config.epsilon_steps or 0))) ** -0.5
    fall = np.maximum(left, LAST_RATE) * slowdown if config.anneal else np.ones(rounds)
    bias = left if config.steps or config.episodes else left * slowdown**2
    return Plan(
        dice=Dice(*(drawn.reshape(rounds, config.rollout, -1) for drawn in dice)),
        epsilon=random_shares.reshape(rounds, -1).mean(-1).astype(np.float32),
        gamma=np.full(rounds, config.gamma, np.float32),
        updates=(updates_by(config, after) - updates_by(config, before)).astype(np.int32),
        learning_rate=(config.learning_rate * fall).astype(np.float32),
        target_mix=target_mix(config, before, after).astype(np.float32),
        importance=(1 - (1 - config.importance_start) * bias).astype(np.float32),
        fit_inputs=(learning < max(config.warmup, FIT_INPUTS_STEPS)).astype(np.float32),
        draws=learner.draws(rng, rounds),
    )
