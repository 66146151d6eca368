"""Is an environment fit to train on, and if not, what should change?"""

import dataclasses
import math
import time
import traceback
from dataclasses import dataclass, field
from typing import Unpack

import jax
import numpy as np

from qwell.config import FIELDS, TASK_SETTINGS, without_unused
from qwell.config.keywords import EnvSource, Settings
from qwell.engine import settings as user_settings
from qwell.engine.fingerprint.bytecode import is_users_file
from qwell.engine.step_cost import COSTLY_SECONDS, TRIAL_BUDGET
from qwell.envs.layout.rows import REWARD, Layout
from qwell.envs.task import Task
from qwell.errors import InputError
from qwell.evaluation.collect import Recorder
from qwell.evaluation.episode_policies import MOST_CONSTANTS, RandomPolicy
from qwell.evaluation.episodes import LONGEST_EPISODE, episode_seeds, play
from qwell.evaluation.scoring import constant_scores
from qwell.findings import Finding
from qwell.report import env_checks
from qwell.score import Score, joined
from qwell.types import Trajectory

SECONDS = 1.5  # of random play, and as much again for the constant policies
LEAST_EPISODES, LEAST_COSTLY_EPISODES = 5, 2
MOST_EPISODES = 200
EPISODE_CAP = 2000

# Findings that make learning impossible or wrong. The others are advice.
FAULTS = {"invalid", "crash", "time-limit", "mask"}
USED = {*TASK_SETTINGS, "seed"}


@dataclass
class Check:
    env: str
    findings: list[Finding] = field(default_factory=list)
    facts: dict[str, object] = field(default_factory=dict)

    @property
    def ok(self) -> bool:
        return not any(finding.kind in FAULTS for finding in self.findings)

    def as_json(self) -> dict[str, object]:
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


def _show(value: object) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{name}: {_show(part)}" for name, part in value.items())
    if isinstance(value, float):
        return f"{value:.5g}"
    if value is None:
        return "none: the states cannot be counted"
    return f"{value:,}" if type(value) is int else str(value)


def check(env: EnvSource, **settings: Unpack[Settings]) -> Check:
    """Play an environment for a few seconds, and report on it.

    Args:
        env: As for `train`.
        **settings: `env_args`, `max_episode_steps`, `action_bins`, `factored`, `reward_weights` and
            `seed`.

    Returns:
        A result with `ok`, the `findings`, and the `facts` that the command prints.
    """
    given = without_unused(user_settings.gather(None, settings), FIELDS.keys() - USED, "check")
    with user_settings.open_task(env, given, may_self_play=False) as task:
        result = Check(task.name, facts=_space_facts(task.layout))
        if task.layout.observations.sizes:  # training may use a table, which needs them in bounds
            task.layout.observations.require_bounds()
        try:
            _examine(task, given.get("seed", 0), result)
        except InputError as error:
            message = str(error).replace("an evaluation episode", "random play")
            result.findings.append(Finding("mask" if "mask" in message else "invalid", message))
        except Exception as error:  # the environment's own, on an action that it calls legal
            message = f"{_culprit(error)} raised {error!r} in random play."
            result.findings.append(Finding("crash", f"{message} Fix it, or mask the action."))
        return result


def _space_facts(layout: Layout) -> dict[str, object]:
    states = math.prod(layout.observations.sizes or [math.inf])
    actions = layout.actions.combinations
    table = {"states": states, "actions": actions, "values": states * actions}
    is_countable = max(states, actions) < 2**53  # JSON holds no larger integer exactly
    return {
        "observation_space": str(layout.observations.space),
        "action_space": str(layout.actions.space),
        "masked": layout.masked,
        "table_size": table if is_countable else None,
    }


def _culprit(error: Exception) -> str:
    """The innermost frame in the user's code, or else the innermost of all."""
    frames = traceback.extract_tb(error.__traceback__)
    frame = ([each for each in frames if is_users_file(each.filename)] or frames)[-1]
    return f"{frame.name}, at line {frame.lineno} of {frame.filename},"


def _random_play(task: Task, seed: int, cap: int, least: int) -> tuple[Score, Trajectory]:
    """Whole episodes for about `SECONDS`, and at least `least` of them."""
    env = task.make_vector_env(1)
    policy = RandomPolicy(task.layout, np.random.default_rng(seed))
    deadline = time.monotonic() + SECONDS
    scores, episodes = [], []
    for episode_seed in episode_seeds(seed, MOST_EPISODES):
        recorder = Recorder(task.layout)
        scores.append(play(env, task.layout, policy, [episode_seed], cap, 1.0, watch=recorder))
        episodes.append(recorder.steps())
        if len(scores) >= least and time.monotonic() > deadline:
            break
    return joined(scores), jax.tree.map(lambda *columns: np.concatenate(columns), *episodes)


def _summary(values: np.ndarray) -> dict[str, float]:
    return {"min": values.min().item(), "mean": values.mean().item(), "max": values.max().item()}


def _examine(task: Task, seed: int, result: Check) -> None:
    """Adds to `result` as it goes, so that what was found before a crash is kept."""
    rate = _steps_per_second(task)
    longest = min(max(int(10 * rate), 50), LONGEST_EPISODE)
    cap = min(task.time_limit or EPISODE_CAP, longest)
    is_costly = rate <= 1 / COSTLY_SECONDS
    if is_costly:
        task.adapter.step_budget = TRIAL_BUDGET
    least = LEAST_COSTLY_EPISODES if is_costly else LEAST_EPISODES
    score, steps = _random_play(task, seed, cap, least)
    if problem := task.layout.problem(steps.next_observation, steps.reward):
        raise InputError(problem[1])
    episodes = max(len(score.returns) // min(task.layout.actions.count, MOST_CONSTANTS), 2)
    constants = {} if is_costly else constant_scores(task, episodes, seed, cap)
    result.facts |= {
        "steps_per_second": round(rate),
        "episode_length": _summary(score.lengths),
        "reward": _summary(steps.reward),
        "random_return": score.mean,
        "constant_returns": {action: each.mean for action, each in constants.items()},
    }
    result.findings += env_checks.space_findings(task, steps)
    result.findings += env_checks.play_findings(task, score, steps, longest)
    for finding in (env_checks.dependent_envs(task), env_checks.same_episode(task, cap)):
        if finding:
            result.findings.append(finding)
    in_bounds = all(finding.kind != "out-of-bounds" for finding in result.findings)
    result.findings += env_checks.protocol_findings(task, in_bounds=in_bounds)


def _steps_per_second(task: Task) -> float:
    envs = task.make_vector_env(1)
    layout = task.layout
    outcomes = np.zeros((len(envs.views), layout.outcome_width))
    envs.reset([0] * len(outcomes))
    spent, steps = 0.0, 0
    while steps < 3 or (spent < 0.1 and steps < 2000):
        actions = layout.first_legal(envs.views).tolist()
        start = time.perf_counter()
        envs.step(actions, outcomes)
        spent += time.perf_counter() - start
        steps += len(outcomes)
        if problem := layout.problem(outcomes, outcomes[:, REWARD]):
            raise InputError(problem[1])
    return steps / spent
