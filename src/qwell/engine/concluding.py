"""After training: score the agent, find what is wrong, give the verdict, and write the page."""

import contextlib
import dataclasses
import math
import os
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path

import numpy as np

from qwell.agent import Agent
from qwell.envs.layout.rows import VectorEnv
from qwell.envs.task import Task
from qwell.errors import InputError
from qwell.evaluation.calibration import best_values, returns_of
from qwell.evaluation.final import AGENT, FinalEvaluation
from qwell.report.diagnosis import diagnose
from qwell.report.evidence import REPORT_FILE, Evidence
from qwell.report.survey import Atlas, Exact
from qwell.report.verdict import verdict
from qwell.score import Standing
from qwell.storage.run_folder import AGENT_FILE

# The largest model that is solved unasked: its Q-values, and its outcomes times the horizon.
MOST_PAIRS, MOST_WORK = 100_000, 40_000_000
SCORE_STEPS = (10_000, 50_000)  # the least and the most; between them, a tenth of the run's
BASELINE_STEPS = (1000, 12_000)  # likewise
MOST_POINTS = 400


@lru_cache(maxsize=1)
def exact_values(task: Task, gamma: float) -> Exact | None:
    with contextlib.suppress(InputError):  # values that never settle
        pairs = (
            math.prod(task.layout.observations.sizes or [MOST_PAIRS]) * task.layout.actions.count
        )
        model = task.model if pairs < MOST_PAIRS else None
        if model and len(model.outcomes) / (1 - gamma or 1e-3) <= MOST_WORK:
            return Exact(task, model.action_values(gamma))
    return None


def _is_optimal(evaluation: FinalEvaluation) -> bool:
    task, steps = evaluation.task, evaluation.steps
    exact = exact_values(task, evaluation.agent.origin.gamma)
    states = exact and task.layout.observations.states(steps.observation)
    return bool(exact and exact.optimal[states, steps.action].all())


def assess(evaluation: FinalEvaluation, evidence: Evidence) -> None:
    """From the score and the baselines to the findings and the verdict."""
    agent = evaluation.agent
    agent.baselines, evidence.untried = evaluation.standings(), evaluation.untried
    known = {finding.kind for finding in agent.findings}
    agent.findings += [each for each in diagnose(evaluation, _is_optimal) if each.kind not in known]
    summarise(agent, evidence)
    evidence.threshold, score = evaluation.task.threshold, evidence.score
    assert score is not None
    # The model may be wrong, so what was measured comes first.
    outdone = any(each.earns_sooner(score) for each in agent.baselines)
    evidence.optimal = bool(agent.baselines) and not outdone and _is_optimal(evaluation)
    agent.verdict = verdict(evidence).sentence


def summarise(agent: Agent, evidence: Evidence) -> None:
    evidence.steps, evidence.finished = evidence.steps or agent.steps, True
    evidence.findings, evidence.baselines = agent.findings, agent.baselines
    evidence.stop_reason, evidence.chosen_step = agent.stop_reason, agent.chosen_step
    evidence.on_twin = agent.on_twin
    evidence.estimate = str(agent.estimate) if agent.estimate else evidence.estimate
    evidence.score = Standing.of(AGENT, agent.score) if agent.score else None


def _forecasts(evaluation: FinalEvaluation) -> tuple[list[float], list[float]]:
    """Each step's value beside the discounted return that followed it."""
    agent, steps = evaluation.agent, evaluation.steps
    predicted = evaluation.recording.ticks().values.astype(float)
    if evaluation.has_new_values:  # since they were recorded
        predicted = best_values(agent, steps.observation, steps.mask)
    if agent.origin.clip_rewards:
        steps = steps._replace(reward=steps.reward.clip(-1, 1))
    # Past a time limit, the agent's own last value must stand for the rest.
    returns = returns_of(steps, agent.origin.gamma)
    realised = returns.earned + returns.beyond * predicted[returns.last]
    kept = np.flatnonzero(returns.beyond < 0.5)
    kept = kept[:: len(kept) // MOST_POINTS + 1]
    return predicted[kept].tolist(), realised[kept].tolist()


def illustrate(evaluation: FinalEvaluation, evidence: Evidence) -> None:
    """Fill in what only the page shows."""
    from qwell.report.clips import short_clip

    agent, task, actions = evaluation.agent, evaluation.task, evaluation.task.layout.actions
    taken = evaluation.steps.action
    evidence.action_names = [str(actions.element(index)) for index in range(actions.count)]
    evidence.action_shares = (np.bincount(taken, minlength=actions.count) / len(taken)).tolist()
    evidence.predicted, evidence.realised = _forecasts(evaluation)
    step = agent.chosen_step or agent.steps
    final = (agent.q, agent.parameters, step)
    if (agent.layout.observations.start == task.layout.observations.start).all():
        drawn = Atlas(task, evaluation.steps.observation).draw(*final)
        evidence.maps = [each for each in evidence.maps if each.step < step] + drawn
        if exact := exact_values(task, agent.origin.gamma):
            others = [each for each in evidence.errors if each.step != step]
            evidence.errors = sorted(others + exact.error(*final), key=lambda each: each.step)
    evidence.clip = short_clip(evaluation)


def _write_page(agent: Agent, evidence: Evidence, folder: Path) -> None:
    from qwell.report.run_page import Run, write_runs

    settings = agent.config.as_table() if agent.config else {}
    run = Run(folder.resolve().name, settings, agent.history, evidence)
    write_runs([run], folder / REPORT_FILE)


def remember_task(agent: Agent, held_out: Task) -> None:
    """Make it the agent's own environment, so that later scores are of the same thing."""
    arguments = dict(held_out.env_args or {}) or None
    agent.origin = dataclasses.replace(agent.origin, env=held_out.name, env_args=arguments)


def score(
    agent: Agent,
    task: Task,
    budget: int | None = None,
    copies: Callable[[], VectorEnv] | None = None,
) -> FinalEvaluation:
    """Score an agent that was trained on `task`, for `budget` steps if the user set a limit."""
    scored = task.held_out or task
    if task.held_out:
        remember_task(agent, scored)
    evaluation = FinalEvaluation(scored, agent, copies, allowance=scored.allowance(budget))
    evaluation.is_held_out = task.held_out is not None
    evaluation.score(float(np.clip(agent.steps / 10, *SCORE_STEPS)))
    return evaluation


def conclude(
    evaluation: FinalEvaluation,
    out: str | os.PathLike[str] | None,
    report: bool,
    evidence: Evidence | None = None,
) -> Agent:
    """Compare a scored agent with its baselines, and finish its run."""
    agent, task, evidence = evaluation.agent, evaluation.task, evidence or Evidence()
    assert agent.score is not None
    if out is not None:
        agent.save(Path(out) / AGENT_FILE)
    # The verdict on a run that stopped at the threshold needs no baseline, though a page does.
    reached = task.threshold is not None and agent.score.mean >= task.threshold
    reached &= agent.stop_reason == "threshold"
    if task.layout.actions.count > 1 and (out is not None or task.layout.goal or not reached):
        tenth = agent.steps / 10
        evaluation.compare(
            float(np.clip(tenth, *BASELINE_STEPS)), max(BASELINE_STEPS[1], 3 * tenth)
        )
    evidence.scored_on = task.description if evaluation.is_held_out else ""
    assess(evaluation, evidence)
    if out is not None:
        if report:
            illustrate(evaluation, evidence)
        _write_evidence(agent, evidence, Path(out), report)
    return agent


def _write_evidence(agent: Agent, evidence: Evidence, folder: Path, report: bool) -> None:
    evidence.save(folder)
    if report:
        _write_page(agent, evidence, folder)
    else:
        (folder / REPORT_FILE).unlink(missing_ok=True)


def conclude_untried(agent: Agent, out: str | os.PathLike[str] | None) -> Agent:
    """For an agent that was fitted to a log, with no environment to score it on."""
    evidence = Evidence()
    summarise(agent, evidence)
    agent.verdict = verdict(evidence).sentence
    if out is not None:
        _write_evidence(agent, evidence, Path(out), True)
    return agent
