"""Findings about an environment, from some random play in it."""

import re
import warnings
from collections.abc import Iterator

import jax
import numpy as np
from gymnasium.utils import env_checker

from qwell.envs.layout.observations import MASK_KEY
from qwell.envs.protocols import Adapter, five_values, split_reset
from qwell.envs.task import Task
from qwell.findings import Finding
from qwell.loops.collect import RandomChooser, Recorder
from qwell.loops.evaluate import play
from qwell.score import Score
from qwell.types import Array, Trajectory

SHORTEST_LIMIT = 5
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
            yield Finding(
                "out-of-bounds",
                f"{part.name}[{column}] reached {values[row, column]:g}, outside its space's "
                f"{low[column]:g} to {high[column]:g}. Widen observation_space: tables and tiles "
                "rely on it.",
            )
    if not np.ptp(rows, axis=0).any():
        yield Finding(
            "constant-observation",
            "The observation never changed, so the agent can tell no state from another. Put "
            "into it what the best action depends on.",
        )


def hidden_time_limit(steps: Trajectory) -> Finding | None:
    """Episodes that end at one fixed step, though the observation does not foretell it."""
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
    return Finding(
        "time-limit",
        f"{len(at_limit)} of {len(last)} episodes reported terminated=True at exactly step "
        f"{lengths.max()}, which the observation does not foretell. That looks like a time "
        "limit: report it as truncated, or put the time into the observation.",
    )


def _stands_apart(rows: Array, others: Array) -> bool:
    """Whether some column is extreme only in these rows."""
    return bool(((rows.min(0) > others.max(0)) | (rows.max(0) < others.min(0))).any())


def play_findings(score: Score, steps: Trajectory, cap: int) -> Iterator[Finding]:
    rewards = steps.reward
    if finding := hidden_time_limit(steps):
        yield finding
    if score.capped.all():
        yield Finding(
            "endless",
            f"No episode ended within {cap:,} steps. Training copes, but scores are capped at "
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
    if sizes.size and (sizes.max() > 1e4 * np.median(sizes) or not 1e-2 <= sizes.max() <= 1e3):
        yield Finding(
            "reward-scale",
            f"Rewards are about {np.median(sizes):.3g} in size, and {sizes.max():.3g} at most. "
            "Qwell rescales them, so only the ratio matters: beyond 10,000, shrink the largest.",
        )


def _is_repeatable(task: Task) -> bool:
    layout, copies, runs = task.layout, task.copies(1), []
    for _ in range(2):
        recorder, choose = Recorder(layout), RandomChooser(layout, np.random.default_rng(0))
        play(copies, layout, choose, [1, 2, 3], 10, 1.0, watch=recorder)
        runs.append(recorder.ticks())
    first, second = (np.hstack([run.views, run.outcomes]) for run in runs)
    return np.array_equal(first, second, equal_nan=True)


def _reuses_arrays(task: Task) -> bool:
    layout, copies = task.layout, task.copies(1)
    copies.reset([0])
    action = int(copies.views[0, layout.width :].argmax()) if layout.masked else 0
    first = split_reset(task.env.reset(seed=0), layout.observations.space)
    observation, *_, info = five_values(task.env.step(layout.actions.element(action)))
    before, after = (
        [
            leaf
            for leaf in jax.tree.leaves((seen, (more or {}).get(MASK_KEY)))
            if isinstance(leaf, np.ndarray)
        ]
        for seen, more in (first, (observation, info))
    )
    return any(np.shares_memory(one, other) for one in before for other in after)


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
    for key in () if task.layout.masked else filter(MASK_LIKE.search, map(str, info)):
        yield Finding(
            "unread-mask",
            f"info[{key!r}] looks like a mask, but only {MASK_KEY!r} is read. Rename it.",
        )
    if _reuses_arrays(task):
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
