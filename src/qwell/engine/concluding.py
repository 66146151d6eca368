"""After training: find what is wrong, gather the evidence, and write the run's page."""

import contextlib
import math
import os
import warnings
from functools import lru_cache
from pathlib import Path

import numpy as np

from qwell.agent import Agent
from qwell.envs.task import Task
from qwell.errors import InputError
from qwell.report.arena import AGENT, Arena, Rule
from qwell.report.diagnosis import diagnose
from qwell.report.evidence import REPORT_FILE, Evidence
from qwell.report.survey import Atlas, Exact
from qwell.score import Standing

# The largest model that is solved unasked: its Q-values, and its outcomes times the horizon.
MOST_PAIRS, MOST_WORK = 100_000, 40_000_000
LEAST_STEPS, MOST_STEPS = 1000, 12_000  # that the agent and its rivals play for a page
MOST_EPISODES = 100
MOST_POINTS = 400


@lru_cache(maxsize=1)
def exact_values(task: Task, gamma: float) -> Exact | None:
    with contextlib.suppress(InputError):  # a faulty model, or values that never settle
        pairs = (
            math.prod(task.layout.observations.sizes or [MOST_PAIRS]) * task.layout.actions.count
        )
        model = task.model if pairs < MOST_PAIRS else None
        if model and len(model.outcomes) / (1 - gamma or 1e-3) <= MOST_WORK:
            return Exact(task, model.action_values(gamma))
    return None


def _is_optimal(arena: Arena) -> bool:
    task, steps = arena.task, arena.steps
    exact = exact_values(task, arena.agent.origin.gamma)
    states = exact and task.layout.observations.states(steps.observation)
    return bool(exact and exact.optimal[states, steps.action].all())


def add_findings(arena: Arena) -> None:
    agent = arena.agent
    known = {finding.kind for finding in agent.findings}
    agent.findings += [each for each in diagnose(arena, _is_optimal) if each.kind not in known]


def summarise(agent: Agent, evidence: Evidence) -> Evidence:
    evidence.steps, evidence.finished, evidence.findings = agent.steps, True, agent.findings
    evidence.stop_reason, evidence.chosen_step = agent.stop_reason, agent.chosen_step
    evidence.on_twin = agent.on_twin
    evidence.score = Standing.of(AGENT, agent.score) if agent.score else None
    return evidence


def _calibration(arena: Arena) -> tuple[list[float], list[float]]:
    """Each step's value beside the discounted return that followed it."""
    steps, gamma = arena.steps, arena.agent.origin.gamma
    predicted = arena.footage.ticks().values.astype(float)
    if arena.agent.origin.clip_rewards:
        steps = steps._replace(reward=steps.reward.clip(-1, 1))
    realised, weight, later, left = np.zeros(len(predicted)), np.zeros(len(predicted)), 0.0, 0.0
    for index in reversed(range(len(predicted))):
        if steps.terminated[index] == 1:
            later = left = 0.0
        elif steps.truncated[index]:  # the agent's own value must stand for what was cut off
            realised[index], weight[index] = later, left = predicted[index], 1.0
            continue
        discount = gamma * (1 - steps.terminated[index])
        realised[index] = later = steps.reward[index] + discount * later
        weight[index] = left = discount * left
    kept = np.flatnonzero(weight < 0.5)
    kept = kept[:: len(kept) // MOST_POINTS + 1]
    return predicted[kept].tolist(), realised[kept].tolist()


def gather(arena: Arena, evidence: Evidence, budget: int, rule: Rule | None = None) -> None:
    """Fill in all that takes playing."""
    from qwell.report.clips import short_clip

    agent, task, actions = arena.agent, arena.task, arena.task.layout.actions
    scores = arena.race(arena.everyone(rule), budget, MOST_EPISODES)
    evidence.rivals = [Standing.of(name, score) for name, score in scores.items()]
    evidence.threshold, (ours, *rivals) = task.threshold, evidence.rivals
    # The model may be wrong, so what was measured comes first.
    evidence.optimal = _is_optimal(arena) and not any(each.earns_sooner(ours) for each in rivals)
    taken = arena.steps.action
    evidence.action_names = [str(actions.element(index)) for index in range(actions.count)]
    evidence.action_shares = (np.bincount(taken, minlength=actions.count) / len(taken)).tolist()
    evidence.predicted, evidence.realised = _calibration(arena)
    step = agent.chosen_step or agent.steps
    final = (agent.q, agent.parameters, step)
    if (agent.layout.observations.start == task.layout.observations.start).all():
        drawn = Atlas(task, arena.steps.observation).draw(*final)
        evidence.maps = [each for each in evidence.maps if each.step < step] + drawn
        if exact := exact_values(task, agent.origin.gamma):
            others = [each for each in evidence.errors if each.step != step]
            evidence.errors = sorted(others + exact.error(*final), key=lambda each: each.step)
    evidence.clip = short_clip(arena)


def _write_page(agent: Agent, evidence: Evidence, folder: Path) -> None:
    from qwell.report.run_page import Run, write_runs

    settings = agent.config.as_table() if agent.config else {}
    run = Run(folder.resolve().name, settings, agent.history, evidence)
    write_runs([run], folder / REPORT_FILE)


def conclude(
    agent: Agent,
    task: Task,
    out: str | os.PathLike[str] | None,
    report: bool,
    arena: Arena | None = None,
    evidence: Evidence | None = None,
) -> Agent:
    arena, evidence = arena or Arena(task, agent), evidence or Evidence()
    try:
        add_findings(arena)
        if out is not None and report:
            gather(arena, evidence, int(np.clip(agent.steps / 3, LEAST_STEPS, MOST_STEPS)))
    except Exception as error:  # a rival may break the environment, which must not cost the agent
        warnings.warn(f"The checks after training were cut short: {error!r}", stacklevel=2)
    if out is not None:
        summarise(agent, evidence).save(Path(out))
        if report:
            _write_page(agent, evidence, Path(out))
        else:
            (Path(out) / REPORT_FILE).unlink(missing_ok=True)
    return agent


def record_fit(agent: Agent, folder: Path) -> None:
    evidence = summarise(agent, Evidence(estimate=str(agent.estimate) if agent.estimate else None))
    evidence.save(folder)
    _write_page(agent, evidence, folder)
