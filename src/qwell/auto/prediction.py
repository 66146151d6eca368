"""Tests of what helps to predict a step's outcome: the action, or a summary of the history.

Small networks are fitted with and without it, and compared on episodes that neither has seen.
"""

import math
from functools import cached_property, lru_cache
from typing import NamedTuple

import jax
import numpy as np

from qwell.envs.layout.rows import Layout
from qwell.maths.cells import is_noise, row_numbers
from qwell.parts.flat import Flattening
from qwell.parts.heads import Head
from qwell.parts.history import SUMMARIES, History
from qwell.parts.layers import one_hot
from qwell.parts.optimizers import Adam
from qwell.system import programs
from qwell.types import Array, Context, Trajectory

FITTED, TESTED = 24_000, 8000  # steps, repeated if there are fewer, so that one program serves
UPDATES, BATCH, RATE = 600, 128, 6e-3
MOST_INPUTS = 384
MOST_TARGETS = 32
LEAST_REPEATS = 8  # of an observation and action, for their mean outcome to be used
CONFIDENCE = 4.5  # standard errors, since hundreds of gains are tested
LEAST_GAIN = 0.015  # any less may only show that one network was easier to fit
NOISY = 0.95  # of a target's variance is left by the network
LEAST_FAINT_GAIN, FAINT_CONFIDENCE = 0.002, 3.0  # with nothing to find, a gain is below 0
RARE_REWARD = 10.0  # standard deviations from the mean
REWARD, ENDING = 0, 1  # their columns among the targets


class Gains(NamedTuple):
    """The shares of their variance that an input explains, or 0 where that may be chance."""

    reward: float
    observation: float  # summed over the observed values and the episode's ending


@lru_cache(maxsize=8)
def _network(inputs: int, outputs: int) -> Flattening[Head]:
    return Flattening(lambda rng: Head((64, 48)).build(inputs, outputs, 1, rng))


def _fit_and_predict(weights: Array, x: Array, y: Array, batches: Array, tested: Array) -> Array:
    network, optimizer = _network(x.shape[1], y.shape[1]), Adam()

    def loss(weights: Array, rows: Array) -> Array:
        squares = (network.module(weights)(x[rows])[..., 0] - y[rows]) ** 2
        # The reward weighs as much as all else, however many values are observed.
        return squares[:, REWARD].mean() + squares.mean()

    def update(carry: Array, drawn: Array) -> Array:
        (weights, state), (rows, rate) = carry, drawn
        return optimizer.step(weights, jax.grad(loss)(weights, rows), state, rate), None

    rates = RATE * np.linspace(1, 0, UPDATES, dtype=np.float32)
    (weights, _), _ = jax.lax.scan(update, (weights, optimizer.init(weights)), (batches, rates))
    return network.module(weights)(tested)[..., 0]


def _summaries(history: History, steps: Trajectory, usual: Array) -> Array:
    """All the episodes are read as if one environment had played them in turn."""
    steps = jax.tree.map(lambda x: x[:, None], steps)
    start = np.zeros((1, history.size), np.float32)
    appended = history.appended(steps._replace(core_state=start), usual)
    return appended.observation[:, 0, len(usual) :]


def _standardised(columns: Array) -> Array:
    centred = columns - columns.mean(0)
    spread = np.maximum(centred.std(0), np.abs(centred).max(0) / 8)
    return np.float32(centred / np.where(spread > 0, spread, 1))


class Predictions:
    def __init__(self, steps: Trajectory, layout: Layout, seed: int) -> None:
        self._categories, self._actions = layout.observations.categories, layout.actions.count
        self._parts = layout.actions.parts
        self._rng = np.random.default_rng(seed)
        is_first = np.roll(steps.is_last, 1)
        episode = np.cumsum(is_first)
        is_tested = episode % 4 == 0
        if episode[-1] < 8:
            is_tested = np.arange(len(episode)) // 200 % 4 == 0
        self._fitted = np.resize(self._rng.permutation(np.flatnonzero(~is_tested)), FITTED)
        self._tested = self._rng.permutation(np.flatnonzero(is_tested))[:TESTED]
        self._batches = self._rng.integers(FITTED, size=(UPDATES, BATCH), dtype=np.int32)
        self._has_history = ~is_first[self._tested]

        steps = jax.tree.map(lambda x: np.float32(x) if x.dtype == float else x, steps)
        context = Context(np.float32(np.roll(steps.action, 1, 0)), np.roll(steps.reward, 1), None)
        self._steps = steps._replace(is_first=is_first, context=context)
        self._now = self._encoded(steps.observation)
        self._action = np.float32(self._parts.one_hot(steps.action))

    def _encoded(self, rows: Array) -> Array:
        return one_hot(self._categories, rows, rows)

    @cached_property
    def _targets(self) -> Array:
        """The reward, whether the episode ended, and the changes in the observation."""
        steps = self._steps
        change = self._encoded(steps.next_observation) - self._now
        # Where there are too many, those that actions move come first, and then those that change
        # often and are not mere noise.
        interest = (change != 0).mean(0) - np.array(list(map(is_noise, self._now.T)))
        moved = _standardised(change)
        interest += 2 * ((self._action @ _ridge(self._action, moved)).var(0) > LEAST_GAIN)
        busiest = np.argsort(-interest, kind="stable")[: MOST_TARGETS - 2]
        targets = np.column_stack([steps.reward, steps.terminated, change[:, busiest]])
        centred = targets - targets.mean(0)
        return np.float32(centred / np.where(centred.std(0) > 0, centred.std(0), 1))

    def _less_simple_fits(self, inputs: Array) -> Array:
        """The targets, less a linear fit, and then less their mean where the same inputs recur.

        A small network fits these only roughly, and any further input might then seem to help.
        """
        x = np.column_stack([_standardised(inputs), np.ones(len(inputs))])
        left = self._targets - x @ _ridge(x, self._targets)
        number = row_numbers(inputs)
        counts = np.bincount(number)
        means = np.array([np.bincount(number, column) / counts for column in left.T]).T
        return (left - (counts >= LEAST_REPEATS)[number, None] * means[number]).astype(np.float32)

    def _squared_errors(self, targets: Array, *inputs: Array) -> Array:
        x = _standardised(np.hstack(inputs))
        x = np.pad(x, [(0, 0), (0, 32 * math.ceil(x.shape[1] / 32) - x.shape[1])])
        weights = _network(x.shape[1], targets.shape[1]).random(np.random.default_rng(0))
        tested = x[np.resize(self._tested, TESTED)]
        fit = programs.shared(_fit_and_predict)
        predicted = fit(weights, x[self._fitted], targets[self._fitted], self._batches, tested)
        return (np.asarray(predicted)[: len(self._tested)] - targets[self._tested]) ** 2

    @cached_property
    def _residuals(self) -> Array:
        return self._less_simple_fits(np.hstack([self._now, self._action]))

    @cached_property
    def _usual_errors(self) -> Array:
        return self._squared_errors(self._residuals, self._now, self._action)

    @property
    def unexplained_reward(self) -> float:
        """The share of its variance that the observation and the action leave.

        Very rare rewards are left out, since too few are seen to predict them.
        """
        reward = self._targets[self._tested, REWARD]
        is_usual = np.abs(reward) < RARE_REWARD
        total = float((reward[is_usual] ** 2).sum())
        errors = self._usual_errors[is_usual, REWARD]
        return float(errors.sum()) / total if total > LEAST_GAIN * len(reward) else 0.0

    @cached_property
    def of_action(self) -> Gains:
        errors = self._squared_errors(self._less_simple_fits(self._now), self._now)
        return _gains(errors - self._usual_errors)

    @cached_property
    def of_history(self) -> dict[str, Gains]:
        """For each summary that is narrow enough to test, the narrowest first."""
        if self._has_history.sum() < 100:
            return {}
        usual = np.median(self._steps.observation, axis=0)
        widths = History(
            tuple(SUMMARIES), categories=self._categories, actions=self._actions
        ).widths
        room = MOST_INPUTS - self._now.shape[1] - self._actions
        names = tuple(name for name, width in zip(SUMMARIES, widths, strict=True) if width <= room)
        if not names:
            return {}
        history = History(
            names, categories=self._categories, actions=self._actions, part_sizes=self._parts.sizes
        )
        # One shape means one program.
        count = len(self._now)
        padded = np.resize(np.arange(count), 2 ** math.ceil(math.log2(count)))
        steps = jax.tree.map(lambda x: x[padded], self._steps)
        summaries = np.asarray(programs.shared(_summaries, history)(steps, usual))[:count]
        gains = {}
        each = np.split(summaries, np.cumsum(history.widths)[:-1], axis=1)
        for name, summary in zip(names, each, strict=True):
            errors = self._squared_errors(self._residuals, self._now, self._action, summary)
            differences = (self._usual_errors - errors)[self._has_history]
            differences[:, ENDING] = 0  # any count of steps foretells a fixed end, to little use
            gains[name] = Gains(*map(max, _gains(differences), self._faint_gains(summary)))
        return gains

    def _faint_gains(self, summary: Array) -> Gains:
        """A linear fit finds evidence too weak for the networks, in what they took for noise."""
        variance = (self._residuals[self._tested] ** 2).mean(0)
        is_noisy = self._usual_errors.mean(0) > NOISY * variance
        is_noisy &= variance > LEAST_GAIN
        is_noisy[ENDING] = False
        # The observation is a regressor too, since each summary holds some of it.
        x = _standardised(np.hstack([self._now, self._action, summary]))
        fitted = np.unique(self._fitted)
        weights = _ridge(x[fitted], self._residuals[fitted])
        actual = self._residuals[self._tested]
        differences = actual**2 - (actual - x[self._tested] @ weights) ** 2
        shares = np.where(is_noisy, differences / np.maximum(variance, LEAST_GAIN), 0)
        return _gains(shares[self._has_history], LEAST_FAINT_GAIN, FAINT_CONFIDENCE)


def _ridge(x: Array, y: Array) -> Array:
    return np.linalg.solve(x.T @ x + np.eye(x.shape[1]), x.T @ y)


def _gains(differences: Array, least: float = LEAST_GAIN, confidence: float = CONFIDENCE) -> Gains:
    """From [step, target] differences in squared error."""
    means = differences.mean(0)
    is_clear = means > confidence * differences.std(0) / math.sqrt(len(differences))
    reward, *others = np.where(is_clear & (means >= least), means, 0).tolist()
    return Gains(reward, sum(others))
