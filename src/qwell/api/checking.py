"""Is an environment fit to train on, and if not, what should change?"""

import dataclasses
import math
import time
import traceback
from dataclasses import dataclass, field
from typing import Any

import jax
import numpy as np

from qwell.config import FIELDS, without_unused
from qwell.engine import settings as user_settings
from qwell.engine.fingerprint.bytecode import is_users_file
from qwell.envs.layout.rows import REWARD
from qwell.envs.task import Task
from qwell.errors import InputError
from qwell.evaluation.baselines import constant_scores
from qwell.evaluation.collect import RandomPolicy, Recorder
from qwell.evaluation.episodes import LONGEST_EPISODE, episode_seeds, play
from qwell.findings import Finding
from qwell.report import inspection
from qwell.report.diagnosis import dependent_copies
from qwell.score import Score, joined

SECONDS = 1.5  # of random play, and as much again for the constant policies
MOST_EPISODES = 200
EPISODE_CAP = 2000

# Findings that make learning impossible or wrong. The others are advice.
FAULTS = {"invalid", "crash", "time-limit", "mask"}
USED = {"env_args", "max_episode_steps", "action_bins", "seed"}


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
    if value is None:
        return "none: the states cannot be counted"
    return f"{value:,}" if type(value) is int else str(value)


def check(env: Any, **settings: Any) -> Check:
    """Play an environment for a few seconds, and report on it.

    Args:
        env: As for `train`.
        **settings: `env_args`, `max_episode_steps`, `action_bins` and `seed`.
    """
    given = without_unused(user_settings.gather(None, settings), FIELDS.keys() - USED, "check")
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
                Finding(
                    "mask" if "mask" in str(error) else "invalid",
                    str(error).replace("an evaluation episode", "random play"),
                )
            )
        except Exception as error:  # the environment's own, on an action that it calls legal
            message = (
                f"{_culprit(error)} raised {error!r} in random play. Fix it, or mask the action."
            )
            result.findings.append(Finding("crash", message))
        return result


def _culprit(error: Exception) -> str:
    """The innermost place that is not in a library, if there is one."""
    frames = traceback.extract_tb(error.__traceback__)
    frame = ([each for each in frames if is_users_file(each.filename)] or frames)[-1]
    return f"{frame.name}, at line {frame.lineno} of {frame.filename},"


def _examine(task: Task, seed: int, result: Check) -> None:
    layout, copies = task.layout, task.make_vector_env(1)
    choose = RandomPolicy(layout, np.random.default_rng(seed))
    rate = _steps_per_second(task)
    longest = min(max(int(10 * rate), 50), LONGEST_EPISODE)
    cap = min(task.time_limit or EPISODE_CAP, longest)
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
    result.findings += [
        *inspection.space_findings(task, steps),
        *inspection.play_findings(task, score, steps, longest),
    ]
    result.findings += filter(None, [dependent_copies(task), inspection.same_episode(task, cap)])
    in_bounds = all(finding.kind != "out-of-bounds" for finding in result.findings)
    result.findings += inspection.protocol_findings(task, in_bounds)


def _steps_per_second(task: Task) -> float:
    copies, layout = task.make_vector_env(1), task.layout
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
