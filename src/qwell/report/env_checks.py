"""Findings about an environment, from a short spell of random play."""

import re
import warnings
from collections.abc import Iterator

import jax
import numpy as np
from gymnasium.utils import env_checker

from qwell.envs.independence import Dependence
from qwell.envs.layout.observations import MASK_KEY
from qwell.envs.layout.rows import REWARD, ended
from qwell.envs.protocols import ProtocolWrapper, split_reset
from qwell.envs.task import Task
from qwell.evaluation.collect import Recorder
from qwell.evaluation.episode_policies import RandomPolicy
from qwell.evaluation.episodes import play
from qwell.findings import Finding
from qwell.score import Score
from qwell.types import Trajectory

SHORTEST_TIME_LIMIT = 5
LEAST_EPISODES_AT_LIMIT = 4
SEEDS_TRIED = 8
MASK_LIKE = re.compile("mask|legal|valid_action", re.IGNORECASE)
ALREADY_CHECKED = re.compile("seed|determin|share|reuse", re.IGNORECASE)
TERMINAL_COLOUR = re.compile(r"\x1b\[\d+m")


def _random_policy(task: Task) -> RandomPolicy:
    """Each one takes the same actions, so that only the environment can make episodes differ."""
    return RandomPolicy(task.layout, np.random.default_rng(0))


def space_findings(task: Task, steps: Trajectory) -> Iterator[Finding]:
    space = task.layout.observations
    rows = np.concatenate([steps.observation, steps.next_observation])
    slack = 1e-6 * np.abs(rows).max(0)
    outside = (rows < space.low - slack) | (rows > space.high + slack)
    for part in space.fields:
        if outside[:, part.columns].any():
            row, index = np.argwhere(outside[:, part.columns])[0]
            column = part.columns.start + index
            value, low, high = (
                each[column] + space.start[column] for each in (rows[row], space.low, space.high)
            )
            yield Finding(
                "out-of-bounds",
                f"{part.name}[{index}] reached {value:.10g}, outside its space's {low:.10g} to "
                f"{high:.10g}. Widen observation_space: tables and tiles rely on it.",
            )
    if not np.ptp(rows, axis=0).any():
        yield Finding(
            "constant-observation",
            "The observation never changed, so the agent can tell no state from another. Put "
            "into it what the best action depends on.",
        )


def hidden_time_limit(steps: Trajectory) -> Finding | None:
    """Episodes terminate at one fixed step, though nothing in the observations predicts it."""
    last = np.flatnonzero(steps.is_last)
    lengths = np.diff(last, prepend=-1)
    limit = lengths.max()
    terminated = steps.terminated[last]
    at_limit = last[(lengths == limit) & terminated]
    too_few = len(at_limit) < max(LEAST_EPISODES_AT_LIMIT, 0.2 * terminated.sum())
    if too_few or limit < SHORTEST_TIME_LIMIT:
        return None
    final = steps.observation[at_limit]
    earlier = steps.observation[~steps.is_last]
    # On a board that fills up, for example, the observation's sum counts the steps.
    counted = np.ptp(final.sum(-1)) == 0 and final[0].sum() not in earlier.sum(-1)
    shown = _stands_apart(steps.next_observation[at_limit], steps.observation)
    if counted or shown or _stands_apart(final, earlier):
        return None
    if _deals_out_a_deck(steps.next_observation[at_limit[:, None] - np.arange(limit)]):
        return None
    return Finding(
        "time-limit",
        f"{len(at_limit)} of {len(last)} episodes reported terminated=True at exactly step "
        f"{limit}, which the observation does not foretell. That looks like a time "
        "limit: report it as truncated, or put the time into the observation.",
    )


def _stands_apart(rows: np.ndarray, others: np.ndarray) -> bool:
    """Whether each of `rows` lies, in some column, above or below all of `others`."""
    return bool(((rows > others.max(0)) | (rows < others.min(0))).any(1).all())


def _deals_out_a_deck(episodes: np.ndarray) -> bool:
    """Whether some column of [episode, step, column] shows the same cards in shuffled orders.

    If so, the cards seen predict the episode's end. One card may stay unseen.
    """
    ranked = np.sort(episodes, axis=1)
    low, high = ranked.min(0), ranked.max(0)
    one_deck = ((ranked == low) | (ranked == high)).all((0, 1)) & (high[:-1] <= low[1:]).all(0)
    # A clock also shows the same values in every episode, but always in the same cyclic order.
    rises = (np.diff(episodes[..., one_deck], axis=1) > 0).sum(1)
    return bool((np.ptp(rises, axis=0) > 1).any())


def _is_endless(task: Task, score: Score, longest: int) -> bool:
    """Episodes that were all cut short may only be long, so one more is played."""
    if task.time_limit or not score.capped.all():
        return False
    env = task.make_vector_env(1)
    return bool(play(env, task.layout, _random_policy(task), [0], longest, gamma=1.0).capped.all())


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
    env = task.make_vector_env(1)

    def record() -> np.ndarray:
        recorder = Recorder(task.layout)
        play(env, task.layout, _random_policy(task), [1, 2, 3], cap=10, gamma=1.0, watch=recorder)
        steps = recorder.records()
        return np.hstack([steps.views, steps.outcomes])

    return np.array_equal(record(), record(), equal_nan=True)


def dependent_envs(task: Task) -> Finding | None:
    if task.dependence is None:
        return None
    kind = "dependent-copies"
    remedy = "So Qwell uses one, or keeps them apart, which is slower."
    if not task.adapter.can_step_one_env and task.dependence is Dependence.DISTURB:
        kind = "shared-state"
        remedy = "In a vector they cannot be kept apart: give a single one."
    return Finding(
        kind,
        f"{task.dependence}. {remedy} Instances are independent if each keeps its own state, and "
        "draws only from self.np_random after super().reset(seed=seed).",
    )


def same_episode(task: Task, cap: int) -> Finding | None:
    """The seed changes nothing. A puzzle with discrete states is meant to be so, and is excused."""
    env = task.single_env()
    if task.layout.observations.sizes or task.model:
        return None
    signatures = set()
    for seed in range(SEEDS_TRIED):
        score = play(env, task.layout, _random_policy(task), [seed], cap, gamma=1.0)
        signatures.add(score.signatures[0])
        if len(signatures) > 1:
            return None
    return Finding(
        "same-episode",
        "Different seeds with the same actions gave the very same episode, so any score will be "
        "of the one that was trained on. Unless that is the whole task, let reset draw from "
        "self.np_random, or score on held-out data with eval_env.",
    )


def _overwrites_arrays(task: Task) -> bool:
    """Whether stepping changes what `reset` returned. Views of one data set merely overlap."""
    layout = task.layout
    env = task.first_env()
    env.reset([0])
    observation, info = split_reset(task.env.reset(seed=0), layout.observations.space)
    leaves = jax.tree.leaves((observation, info.get(MASK_KEY)))
    arrays = [leaf for leaf in leaves if isinstance(leaf, np.ndarray)]
    before = [array.tobytes() for array in arrays]
    policy = _random_policy(task)
    outcomes = np.zeros((1, layout.outcome_width))
    for step in range(10):  # the first few may change nothing
        actions, _ = policy(env.views, step, outcomes[:, REWARD])
        env.step(actions.tolist(), outcomes, restart=False)
        if ended(outcomes)[0]:
            break
    return before != [array.tobytes() for array in arrays]


def _could_be_mask(value: object, actions: int) -> bool:
    """Whether the value is a flag for each action, or a list of distinct actions."""
    entries = value.ravel().tolist() if isinstance(value, np.ndarray) and value.ndim else value
    if not isinstance(entries, list | tuple | set):
        return False
    if not all(isinstance(each, int | float | np.number | np.bool_) for each in entries):
        return False
    is_flags = len(entries) == actions and set(entries) <= {0, 1}
    return is_flags or 0 < len(entries) == len(set(entries) & set(range(actions)))


def protocol_findings(task: Task, *, in_bounds: bool) -> Iterator[Finding]:
    if not _is_repeatable(task):
        yield Finding(
            "seeding",
            "reset(seed=...) with the same actions gave different episodes, so runs cannot be "
            "repeated. Call super().reset(seed=seed), and draw only from self.np_random.",
        )
    if not task.adapter.can_step_one_env or task.adapter.compiled_env:
        return
    _, info = split_reset(task.env.reset(seed=0), task.layout.observations.space)
    for key, value in info.items():
        is_unread = not task.layout.masked and MASK_LIKE.search(str(key))
        if is_unread and _could_be_mask(value, task.layout.actions.count):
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
    # Gymnasium's checker knows no other protocol, ignores masks, and would report the bounds again.
    if in_bounds and not (isinstance(task.env, ProtocolWrapper) or task.layout.masked):
        yield from _gymnasium_findings(task)


def _gymnasium_findings(task: Task) -> Iterator[Finding]:
    try:
        with warnings.catch_warnings(action="ignore"):
            env_checker.check_env(task.env, skip_render_check=True, skip_close_check=True)
    except Exception as error:  # the checker raises many kinds, on forms that Qwell can read
        if not ALREADY_CHECKED.search(str(error)):
            text = TERMINAL_COLOUR.sub("", str(error)) or repr(error)
            yield Finding("gymnasium", f"Qwell can read it, but Gymnasium's checker says: {text}")
