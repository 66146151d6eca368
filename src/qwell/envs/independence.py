"""A short trial of whether instances of a simulator leave each other alone, and differ."""

import contextlib
from collections.abc import Callable, Iterator
from enum import StrEnum

import numpy as np

from qwell.envs.layout import rows
from qwell.envs.layout.rows import IS_PADDING, Layout, VectorEnv

LEAST_STEPS, MOST_STEPS = 6, 100  # of each of the trial's runs
USUAL_STEPS = 20  # a run goes on beyond these only to finish its first episode
BUDGET_SHARE = 1 / 60  # for one run
CONFIRMING_RUNS = 2
SEED, OTHER_SEED = 1, 2


class Dependence(StrEnum):
    """Each value says what the trial showed."""

    SINGLE = "A second instance of the environment cannot be made"
    DISTURB = "Instances of the environment disturb each other, as when they share a global state"
    REPEAT = "Instances of the environment repeat each other, whatever seeds they are given"


def _random_play(
    envs: VectorEnv, layout: Layout, seed: int = SEED, first_seed: int = 0, others_seed: int = 0
) -> Iterator[np.ndarray]:
    """Each step's outcomes. The first env's actions and the others' are seeded separately."""
    num_envs = len(envs.views)
    first = np.random.default_rng(first_seed)
    others = np.random.default_rng(others_seed)
    every_action = np.ones((num_envs, layout.actions.count), bool)
    parts = layout.actions.parts
    last = np.reshape(parts.sizes, parts.shape) - 1
    envs.reset([seed] * num_envs)
    while True:
        legal = envs.views[:, layout.width :] > 0 if layout.masked else every_action
        uniforms = np.append(first.random(), np.full(num_envs - 1, others.random()))
        outcomes = np.zeros((num_envs, layout.outcome_width))
        envs.step(np.minimum(parts.any_of(legal, uniforms), last).tolist(), outcomes)
        yield outcomes


def _first_env_run(play: Iterator[np.ndarray], steps: int) -> np.ndarray:
    """[time, column]: the first env's views, rewards and endings."""
    return np.array([next(play) for _ in range(steps)])[:, 0, :IS_PADDING]


def _reference_run(envs: VectorEnv, layout: Layout, budget: int | None) -> np.ndarray:
    """[time, env, column]. Its length is that of every later run."""
    most = int(np.clip(BUDGET_SHARE * (budget or np.inf), LEAST_STEPS, MOST_STEPS))
    steps = []
    ended = False
    for outcomes in _random_play(envs, layout):
        steps.append(outcomes[:, :IS_PADDING])
        ended |= rows.ended(outcomes[0])
        if len(steps) == most or (ended and len(steps) >= USUAL_STEPS):
            break
    return np.array(steps)


def _same_columns(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    return np.isclose(one, other, rtol=1e-6, atol=0, equal_nan=True).all(0)


def _diagnose(
    alone: np.ndarray, beside: np.ndarray, other: np.ndarray, rerun: Callable[[], np.ndarray]
) -> Dependence | None:
    """Compare runs with the same actions: one env's alone and beside another, and the other's."""
    undisturbed = _same_columns(alone, beside)
    if undisturbed.all():
        return None
    repeatable = _same_columns(alone, rerun())
    if repeatable.all():
        return Dependence.DISTURB
    if _same_columns(alone, other).all():
        return Dependence.REPEAT
    # If a seed fixes only some columns, those can still show a disturbance. Reruns rule out luck.
    suspect = repeatable & ~undisturbed & (np.ptp(alone, axis=0) > 0)
    for _ in range(CONFIRMING_RUNS):
        if suspect.any():
            suspect &= _same_columns(alone, rerun())
    return Dependence.DISTURB if suspect.any() else None


def between_instances(
    first: VectorEnv, make_second: Callable[[], VectorEnv], layout: Layout, budget: int | None
) -> Dependence | None:
    try:
        alone = _reference_run(first, layout, budget)[:, 0]
    except Exception:  # the simulator's own fault, which training reports with its step
        return None
    try:
        second = make_second()
    except Exception:  # such as a licence that is in use
        return Dependence.SINGLE

    def run(env: VectorEnv) -> np.ndarray:
        return _first_env_run(_random_play(env, layout), len(alone))

    try:
        other = run(second)
        disturbance = _random_play(second, layout, OTHER_SEED, first_seed=1)
        in_turn = zip(_random_play(first, layout), disturbance, strict=True)
        beside = _first_env_run((ours for ours, _ in in_turn), len(alone))
        return _diagnose(alone, beside, other, lambda: run(first))
    except Exception:  # the instance worked alone, so the second one has broken it
        return Dependence.DISTURB


def within_vector(envs: VectorEnv, layout: Layout, budget: int | None) -> Dependence | None:
    """The trial for environments that can only be stepped together."""

    def run(others_seed: int) -> np.ndarray:
        return _first_env_run(_random_play(envs, layout, others_seed=others_seed), len(together))

    try:
        together = _reference_run(envs, layout, budget and budget // len(envs.views))
        return _diagnose(together[:, 0], run(1), together[:, 1], lambda: run(0))
    except Exception:  # the simulator's own fault, which training reports with its step
        return None


def is_changed_by(
    envs: VectorEnv, other: Callable[[], object], layout: Layout, budget: int | None
) -> bool:
    """Whether a repeatable run comes out differently once `other` has been called."""

    def run() -> np.ndarray | None:
        with contextlib.suppress(Exception):  # training reports the simulator's own faults
            return _reference_run(envs, layout, budget)[:, 0]
        return None

    def agree(one: np.ndarray | None, another: np.ndarray | None) -> bool:
        if one is None or another is None:
            return one is another
        return one.shape == another.shape and bool(_same_columns(one, another).all())

    before = run()
    is_repeatable = agree(before, run())
    other()
    if not is_repeatable:
        return False
    after = run()
    return not agree(before, after) and agree(after, run())
