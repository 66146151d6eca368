"""Is an environment fit to train on, and if not, what should change?"""

import dataclasses
import math
import re
import time
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import jax
import numpy as np
from gymnasium.utils import env_checker

from qwell import runtime
from qwell.api import settings as user_settings
from qwell.envs.observations import MASK_KEY
from qwell.envs.protocols import Adapter, five_values, split_reset
from qwell.envs.rows import REWARD
from qwell.envs.task import Task
from qwell.errors import InputError
from qwell.findings import Finding
from qwell.loops.baselines import constant_scores
from qwell.loops.collect import RandomChooser, Recorder
from qwell.loops.evaluate import episode_seeds, play
from qwell.score import Score, joined
from qwell.types import Trajectory

SECONDS = 1.5  # of random play, and as much again for the constant policies
MOST_EPISODES = 200
LONGEST_EPISODE = 2000

# Findings that make learning impossible or wrong. The others are advice.
FAULTS = {"invalid", "crash", "time-limit", "mask"}


@dataclass
class Check:
    env: str
    findings: list[Finding] = field(default_factory=list)
    facts: dict[str, Any] = field(default_factory=dict)

    @property
    def ok(self) -> bool:
        return not any(finding.kind in FAULTS for finding in self.findings)

    def as_json(self) -> dict[str, Any]:
        findings = [dataclasses.asdict(finding) for finding in self.findings]
        return {"env": self.env, "ok": self.ok, "findings": findings} | self.facts

    def __str__(self) -> str:
        lines = [f"{self.env} is {'fit' if self.ok else 'NOT fit'} to train on."]
        for finding in self.findings:
            label = "Fault" if finding.kind in FAULTS else "Advice"
            lines.append(f"{label} ({finding.kind}): {finding.message}")
        facts = (
            f"  {name.replace('_', ' '):18} {_show(value)}" for name, value in self.facts.items()
        )
        return "\n".join([*lines, "", *facts])


def _show(value: Any) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{name}: {_show(part)}" for name, part in value.items())
    if isinstance(value, float):
        return f"{value:.5g}"
    return f"{value:,}" if type(value) is int else "none" if value is None else str(value)


def check(env: Any, **settings: Any) -> Check:
    """Play an environment for a few seconds, and report on it.

    Args:
        env: As for `train`.
        **settings: `env_args`, `max_episode_steps`, `action_bins` and `seed`.
    """
    runtime.configure()
    given = user_settings.gather(None, settings)
    with user_settings.open_task(env, given) as task:
        result, layout = Check(task.name), task.layout
        sizes = layout.observations.sizes
        result.facts = {
            "observation_space": str(layout.observations.space),
            "action_space": str(layout.actions.space),
            "masked": layout.masked,
            "table_size": None,
        }
        if sizes and (states := math.prod(sizes)) < 2**53:
            shape = {"states": states, "actions": layout.actions.count}
            result.facts["table_size"] = shape | {"values": states * layout.actions.count}
        if sizes:  # training may take a table, which has no place for anything else
            layout.observations.require_bounds()
        try:
            _examine(task, given.get("seed", 0), result)
        except InputError as error:
            result.findings.append(
                Finding("mask" if "mask" in str(error) else "invalid", str(error))
            )
        except Exception as error:  # the environment's own, on an action that it calls legal
            message = f"reset or step raised {error!r} in random play. Fix it, or mask the action."
            result.findings.append(Finding("crash", message))
        return result


def _examine(task: Task, seed: int, result: Check) -> None:
    layout, copies = task.layout, task.copies(1)
    choose = RandomChooser(layout, np.random.default_rng(seed))
    rate = _steps_per_second(task)
    cap = min(task.time_limit or LONGEST_EPISODE, max(int(10 * rate), 50))
    scores: list[Score] = []
    parts, deadline = [], time.monotonic() + SECONDS
    for episode in episode_seeds(seed, MOST_EPISODES):
        recorder = Recorder(layout)
        scores.append(play(copies, layout, choose, [episode], cap, 1.0, watch=recorder))
        parts.append(recorder.steps())
        if len(scores) >= 5 and time.monotonic() > deadline:
            break
    score, steps = joined(scores), jax.tree.map(lambda *x: np.concatenate(x), *parts)
    if problem := layout.problem(steps.next_observation, steps.reward):
        raise InputError(problem[1])
    episodes = max(len(scores) // min(layout.actions.count, 10), 2)
    constants = constant_scores(task, episodes, seed, cap)
    lengths, rewards = score.lengths, steps.reward
    result.facts |= {
        "steps_per_second": round(rate),
        "episode_length": {
            "min": int(lengths.min()),
            "mean": float(lengths.mean()),
            "max": int(lengths.max()),
        },
        "reward": {
            "min": float(rewards.min()),
            "mean": float(rewards.mean()),
            "max": float(rewards.max()),
        },
        "random_return": score.mean,
        "constant_returns": {action: each.mean for action, each in constants.items()},
    }
    result.findings += [*_space_findings(task, steps), *_play_findings(score, steps, cap)]
    in_bounds = all(finding.kind != "out-of-bounds" for finding in result.findings)
    result.findings += _protocol_findings(task, in_bounds)


def _steps_per_second(task: Task) -> float:
    copies, layout = task.copies(1), task.layout
    outcomes = np.zeros((len(copies.views), layout.outcome_width))
    copies.reset([0] * len(outcomes))
    spent, steps = 0.0, 0
    while steps < 3 or (spent < 0.1 and steps < 2000):
        masks = copies.views[:, layout.width :]
        actions = masks.argmax(-1).tolist() if layout.masked else [0] * len(outcomes)
        start = time.perf_counter()
        copies.step(actions, outcomes)
        spent, steps = spent + time.perf_counter() - start, steps + len(outcomes)
        if problem := layout.problem(outcomes, outcomes[:, REWARD]):
            raise InputError(problem[1])
    return steps / spent


def _space_findings(task: Task, steps: Trajectory) -> Iterator[Finding]:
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


def _play_findings(score: Score, steps: Trajectory, cap: int) -> Iterator[Finding]:
    rewards, last = steps.reward, np.flatnonzero(steps.ended)
    ends = score.lengths[steps.terminated[last] == 1]
    longest = score.lengths.max()
    at_limit = last[(score.lengths == longest) & (steps.terminated[last] == 1)]
    if len(at_limit) >= max(4, 0.2 * len(ends)) and longest >= 5:
        # An end that the observation foretells is real: some column is extreme only there.
        final, earlier = steps.observation[at_limit], steps.observation[~steps.ended]
        foretold = (final.min(0) > earlier.max(0)) | (final.max(0) < earlier.min(0))
        shown = steps.next_observation[at_limit]
        foretold |= (shown.min(0) > steps.observation.max(0)) | (
            shown.max(0) < steps.observation.min(0)
        )
        counted = np.ptp(final.sum(-1)) == 0 and final[0].sum() not in earlier.sum(-1)
        if not (foretold.any() or counted):
            yield Finding(
                "time-limit",
                f"{len(at_limit)} of {len(last)} episodes reported terminated=True at exactly step "
                f"{longest}, which the observation does not foretell. That looks like a time "
                "limit: report it as truncated, or put the time into the observation.",
            )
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


def _protocol_findings(task: Task, in_bounds: bool) -> Iterator[Finding]:
    if not _is_repeatable(task):
        yield Finding(
            "seeding",
            "reset(seed=...) with the same actions gave different episodes, so runs cannot be "
            "repeated. Call super().reset(seed=seed), and draw only from self.np_random.",
        )
    if task.is_vector:
        return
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
