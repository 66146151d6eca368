"""A short trial of whether copies of a simulator leave each other alone, and differ."""

import contextlib
from collections.abc import Callable, Iterator
from enum import StrEnum

import numpy as np

from qwell.envs.layout import rows
from qwell.envs.layout.rows import IDLE, Layout, VectorEnv
from qwell.maths.policies import any_of
from qwell.types import Array

LEAST_STEPS, MOST_STEPS = 6, 100  # of each of the trial's runs
USUAL_STEPS = 20  # a run goes on beyond them only to see its first episode through
BUDGET_SHARE = 1 / 60  # for one run
CONFIRMING_RUNS = 2
SEED, OTHER_SEED = 1, 2


class Dependence(StrEnum):
    """Each value says what was seen."""

    SINGLE = "A second copy of the environment cannot be made"
    DISTURB = "Copies of the environment disturb each other, as when they share a global state"
    REPEAT = "Copies of the environment repeat each other, whatever seeds they are given"


def _steps(copies: VectorEnv, layout: Layout, seed: int, actions: list[int]) -> Iterator[Array]:
    """Random play, a tick at a time. `actions` seeds the first copy's, and then the others'."""
    count = len(copies.views)
    first, others = map(np.random.default_rng, actions)
    copies.reset([seed] * count)
    while True:
        legal = np.ones((count, layout.actions.count), bool)
        legal = copies.views[:, layout.width :] > 0 if layout.masked else legal
        uniforms = np.append(first.random(), np.full(count - 1, others.random()))
        outcomes = np.zeros((count, layout.outcome_width))
        copies.step(np.minimum(any_of(legal, uniforms), legal.shape[1] - 1).tolist(), outcomes)
        yield outcomes


def _taken(steps: Iterator[Array], count: int) -> Array:
    """[time, copy, the view, the reward and how it ended]."""
    return np.array([next(steps) for _ in range(count)])[..., :IDLE]


def _first_run(copies: VectorEnv, layout: Layout, budget: int | None) -> Array:
    most = int(np.clip(BUDGET_SHARE * (budget or np.inf), LEAST_STEPS, MOST_STEPS))
    ticks, ended = [], False
    for outcomes in _steps(copies, layout, SEED, [0, 0]):
        ticks.append(outcomes[:, :IDLE])
        ended |= rows.ended(outcomes[0])
        if len(ticks) == most or (ended and len(ticks) >= USUAL_STEPS):
            break
    return np.array(ticks)


def _same(one: Array, other: Array) -> Array:
    """For each column of [time, column]."""
    return np.isclose(one, other, rtol=1e-6, atol=0, equal_nan=True).all(0)


def _judge(
    alone: Array, beside: Array, twin: Array, alone_again: Callable[[], Array]
) -> Dependence | None:
    """From one copy's run alone and beside another, and another copy's with the same actions."""
    if (undisturbed := _same(alone, beside)).all():
        return None
    if (repeatable := _same(alone, alone_again())).all():
        return Dependence.DISTURB
    if _same(alone, twin).all():
        return Dependence.REPEAT
    # Where a seed fixes only some columns, those can still show it. One may agree by chance.
    suspect = repeatable & ~undisturbed & (np.ptp(alone, axis=0) > 0)
    for _ in range(CONFIRMING_RUNS):
        if suspect.any():
            suspect &= _same(alone, alone_again())
    return Dependence.DISTURB if suspect.any() else None


def between_instances(
    first: VectorEnv, make_second: Callable[[], VectorEnv], layout: Layout, budget: int | None
) -> Dependence | None:
    try:
        alone = _first_run(first, layout, budget)[:, 0]
    except Exception:  # the simulator's own fault, which training reports with its step
        return None
    try:
        second = make_second()
    except Exception:  # such as a licence that is in use
        return Dependence.SINGLE

    def run(copy: VectorEnv) -> Array:
        return _taken(_steps(copy, layout, SEED, [0, 0]), len(alone))[:, 0]

    try:
        twin = run(second)
        both = _steps(first, layout, SEED, [0, 0]), _steps(second, layout, OTHER_SEED, [1, 1])
        beside = _taken((ours for ours, _ in zip(*both, strict=True)), len(alone))[:, 0]
        return _judge(alone, beside, twin, lambda: run(first))
    except Exception:  # what worked alone fails in company
        return Dependence.DISTURB


def is_changed_by(
    copies: VectorEnv, other: Callable[[], object], layout: Layout, budget: int | None
) -> bool:
    """Whether a run that repeats itself comes out otherwise once `other` has been called."""

    def run() -> Array | None:
        with contextlib.suppress(Exception):  # a fault of its own is reported by training
            return _first_run(copies, layout, budget)[:, 0]
        return None

    def agree(one: Array | None, another: Array | None) -> bool:
        if one is None or another is None:
            return one is another
        return one.shape == another.shape and bool(_same(one, another).all())

    before = run()
    is_repeatable = agree(before, run())
    other()
    return is_repeatable and not agree(before, after := run()) and agree(after, run())


def within_vector(copies: VectorEnv, layout: Layout, budget: int | None) -> Dependence | None:
    def run(others: int) -> Array:
        return _taken(_steps(copies, layout, SEED, [0, others]), len(together))[:, 0]

    try:
        together = _first_run(copies, layout, budget and budget // len(copies.views))
        return _judge(together[:, 0], run(1), together[:, 1], lambda: run(0))
    except Exception:  # the simulator's own fault, which training reports with its step
        return None
