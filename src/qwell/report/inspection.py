"""Findings about an environment, from some random play in it."""

import re
import warnings
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
from gymnasium.utils import env_checker

from qwell.envs.layout.observations import MASK_KEY
from qwell.envs.layout.rows import REWARD, ended
from qwell.envs.protocols import Adapter, split_reset
from qwell.envs.task import Task
from qwell.evaluation.collect import RandomPolicy, Recorder
from qwell.evaluation.episodes import play
from qwell.findings import Finding
from qwell.score import Score
from qwell.types import Array, Trajectory

SHORTEST_LIMIT = 5
SEEDS_TRIED = 8
MASK_LIKE = re.compile("mask|legal|valid_action", re.IGNORECASE)


def space_findings(task: Task, steps: Trajectory) -> Iterator[Finding]:
    seen = task.layout.observations
    rows = np.concatenate([steps.observation, steps.next_observation])
    slack = 1e-6 * np.abs(rows).max(0)
    for part in seen.fields:
        values, low, high = rows[:, part.columns], seen.low[part.columns], seen.high[part.columns]
        outside = (values < low - slack[part.columns]) | (values > high + slack[part.columns])
        if outside.any():
            row, column = np.argwhere(outside)[0]
            values, low, high = (x + seen.start[part.columns] for x in (values, low, high))
            yield Finding(
                "out-of-bounds",
                f"{part.name}[{column}] reached {values[row, column]:.10g}, outside its space's "
                f"{low[column]:.10g} to {high[column]:.10g}. Widen observation_space: tables and "
                "tiles rely on it.",
            )
    if not np.ptp(rows, axis=0).any():
        yield Finding(
            "constant-observation",
            "The observation never changed, so the agent can tell no state from another. Put "
            "into it what the best action depends on.",
        )


def hidden_time_limit(steps: Trajectory) -> Finding | None:
    """Episodes that end at one fixed step, though the observations do not foretell it."""
    last = np.flatnonzero(steps.ended)
    lengths, terminated = np.diff(last, prepend=-1), steps.terminated[last] == 1
    at_limit = last[(lengths == lengths.max()) & terminated]
    if len(at_limit) < max(4, 0.2 * terminated.sum()) or lengths.max() < SHORTEST_LIMIT:
        return None
    final, earlier = steps.observation[at_limit], steps.observation[~steps.ended]
    counted = np.ptp(final.sum(-1)) == 0 and final[0].sum() not in earlier.sum(-1)
    shown = _stands_apart(steps.next_observation[at_limit], steps.observation)
    if counted or shown or _stands_apart(final, earlier):
        return None
    if _deals_out_a_deck(steps.next_observation[at_limit[:, None] - np.arange(lengths.max())]):
        return None
    return Finding(
        "time-limit",
        f"{len(at_limit)} of {len(last)} episodes reported terminated=True at exactly step "
        f"{lengths.max()}, which the observation does not foretell. That looks like a time "
        "limit: report it as truncated, or put the time into the observation.",
    )


def _stands_apart(rows: Array, others: Array) -> bool:
    """Whether some column is extreme only in these rows."""
    return bool(((rows.min(0) > others.max(0)) | (rows.max(0) < others.min(0))).any())


def _deals_out_a_deck(episodes: Array) -> bool:
    """Whether some column of [episode, step, column] shows the same cards in shuffled orders.

    Then what was seen tells when the cards run out. One of them may stay unseen.
    """
    ranked = np.sort(episodes, axis=1)
    low, high = ranked.min(0), ranked.max(0)
    one_deck = ((ranked == low) | (ranked == high)).all((0, 1)) & (high[:-1] <= low[1:]).all(0)
    # An hour of the day repeats its values too, but in one order, wherever that begins.
    rises = (np.diff(episodes[..., one_deck], axis=1) > 0).sum(1)
    return bool((np.ptp(rises, axis=0) > 1).any())


def _is_endless(task: Task, score: Score, longest: int) -> bool:
    """Episodes that were all cut short may only be long, so one more is played."""
    if task.time_limit or not score.capped.all():
        return False
    choose = RandomPolicy(task.layout, np.random.default_rng(0))
    return bool(play(task.make_vector_env(1), task.layout, choose, [0], longest, 1.0).capped.all())


def play_findings(task: Task, score: Score, steps: Trajectory, longest: int) -> Iterator[Finding]:
    """`longest` is the most steps that there is time for in one more episode."""
    rewards = steps.reward
    if finding := hidden_time_limit(steps):
        yield finding
    if _is_endless(task, score, longest):
        yield Finding(
            "endless",
            f"No episode ended within {longest:,} steps. Training copes, but scores are capped at "
            "10,000 steps: set max_episode_steps to the span that you care about.",
        )
    if not np.ptp(rewards) and not np.ptp(score.returns):
        yield Finding(
            "flat-reward",
            f"The reward was {rewards[0]:g} on every step of random play, so learning must "
            "first stumble on something better. If it does not, reward progress or start "
            "nearer the goal.",
        )
    sizes = np.abs(rewards[rewards != 0])
    if sizes.size and (sizes.max() > 1e4 * np.median(sizes) or sizes.max() > 1e3):
        yield Finding(
            "reward-scale",
            f"Rewards are about {np.median(sizes):.3g} in size, and {sizes.max():.3g} at most. "
            "Qwell rescales them, so only the ratio matters: beyond 10,000, shrink the largest.",
        )


def _is_repeatable(task: Task) -> bool:
    layout, copies, runs = task.layout, task.make_vector_env(1), []
    for _ in range(2):
        recorder, choose = Recorder(layout), RandomPolicy(layout, np.random.default_rng(0))
        play(copies, layout, choose, [1, 2, 3], 10, 1.0, watch=recorder)
        runs.append(recorder.ticks())
    first, second = (np.hstack([run.views, run.outcomes]) for run in runs)
    return np.array_equal(first, second, equal_nan=True)


def same_episode(task: Task, cap: int) -> Finding | None:
    """A puzzle with whole-numbered states is meant to be the same each time, and is let be."""
    layout, copies = task.layout, task.single_env()
    if layout.observations.sizes or task.model:
        return None
    signatures = set()
    for seed in range(SEEDS_TRIED):
        choose = RandomPolicy(layout, np.random.default_rng(0))
        signatures.add(play(copies, layout, choose, [seed], cap, 1.0).signatures[0])
        if len(signatures) > 1:
            return None
    return Finding(
        "same-episode",
        "Different seeds with the same actions gave the very same episode, so any score will be "
        "of the one that was trained on. Unless that is the whole task, let reset draw from "
        "self.np_random, or score on held-out data with eval_env.",
    )


def _overwrites_arrays(task: Task) -> bool:
    """Whether steps change what `reset` returned. Windows onto one data set only overlap."""
    layout, own = task.layout, task.first_env()
    own.reset([0])
    observation, info = split_reset(task.env.reset(seed=0), layout.observations.space)
    leaves = jax.tree.leaves((observation, info.get(MASK_KEY)))
    arrays = [leaf for leaf in leaves if isinstance(leaf, np.ndarray)]
    before = [array.tobytes() for array in arrays]
    choose = RandomPolicy(layout, np.random.default_rng(0))
    outcomes = np.zeros((1, layout.outcome_width))
    for step in range(10):  # the first few may change nothing
        actions, _ = choose(own.views, step, outcomes[:, REWARD])
        own.step(actions.tolist(), outcomes, restart=False)
        if ended(outcomes)[0]:
            break
    return before != [array.tobytes() for array in arrays]


def _could_be_mask(value: Any, actions: int) -> bool:
    """A flag for each action, or a list of some of them."""
    entries = value.ravel().tolist() if isinstance(value, np.ndarray) and value.ndim else value
    if not isinstance(entries, list | tuple | set):
        return False
    if not all(isinstance(each, int | float | np.number | np.bool_) for each in entries):
        return False
    is_flags = len(entries) == actions and set(entries) <= {0, 1}
    return is_flags or 0 < len(entries) == len(set(entries) & set(range(actions)))


def protocol_findings(task: Task, in_bounds: bool) -> Iterator[Finding]:
    if not _is_repeatable(task):
        yield Finding(
            "seeding",
            "reset(seed=...) with the same actions gave different episodes, so runs cannot be "
            "repeated. Call super().reset(seed=seed), and draw only from self.np_random.",
        )
    if task.is_vector or task.jax_env:
        return
    info = split_reset(task.env.reset(seed=0), task.layout.observations.space)[1]
    for key, value in () if task.layout.masked else info.items():
        if MASK_LIKE.search(str(key)) and _could_be_mask(value, task.layout.actions.count):
            yield Finding(
                "unread-mask",
                f"info[{key!r}] looks like a mask, but only {MASK_KEY!r} is read. Give it under "
                "that name, with a flag for each action.",
            )
    if _overwrites_arrays(task):
        yield Finding(
            "reused-array",
            "The observation or mask is one array, changed in place. Qwell copies it, but other "
            "tools will store garbage: return a copy.",
        )
    if isinstance(task.env, Adapter) or task.layout.masked or not in_bounds:
        return  # Gymnasium's checker knows no other protocol, ignores masks, and would repeat us
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            env_checker.check_env(task.env, skip_render_check=True, skip_close_check=True)
        except Exception as error:  # it fails in many ways, on forms that Qwell can read
            if not re.search("seed|determin|share|reuse", text := str(error), re.IGNORECASE):
                text = re.sub(r"\x1b\[\d+m", "", text) or repr(error)
                yield Finding(
                    "gymnasium", f"Qwell can read it, but Gymnasium's checker says: {text}"
                )
