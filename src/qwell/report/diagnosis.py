"""Findings about a trained agent, each with its evidence and a next step.

They come from the log and the final score. More is played only on suspicion.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from qwell.findings import Finding
from qwell.report import audit, inspection
from qwell.report.arena import AGENT, RANDOM, Arena
from qwell.score import Score, beats, standard_error

History = list[dict[str, Any]]

LEAST_STEPS, MOST_STEPS = 1000, 8000  # of extra play
MOST_EPISODES, LIMIT_EPISODES = 1000, 8


def diagnose(arena: Arena, is_optimal: Callable[[Arena], bool]) -> list[Finding]:
    """`is_optimal` says whether a known model approves of every action watched."""
    agent, task = arena.agent, arena.task
    score, history = agent.score, agent.history
    assert score is not None
    solved, goal = agent.stop_reason == "threshold", task.layout.goal
    found: list[Finding | None] = []
    if goal or not (solved or _far_above_start(score, history)):
        scores = _against_random(arena)
        if goal:
            found.append(audit.against_goal(goal, scores[AGENT], scores[RANDOM], history))
        # Long episodes leave the race only a few, and then the final score is the better sample.
        ours = max(score, scores[AGENT], key=lambda each: len(each.returns))
        found.append(None if solved else no_better_than_random(ours, scores[RANDOM]))
    if not solved:
        found.append(None if goal else audit.cycles(arena))
        found.append(_hidden_time_limit(arena))
        found += [collapse(score, history, agent.chosen_step), _one_action(arena, is_optimal)]
    if not agent.origin.clip_rewards:  # or its values are of other rewards than those scored
        found.append(overestimation(score, history, agent.origin.gamma))
    found.append(capped(score))
    return [finding for finding in found if finding]


def _against_random(arena: Arena) -> dict[str, Score]:
    """A second, longer race, if the first is too short to show the agent ahead."""
    budgets = np.clip(arena.agent.steps / np.array([10, 2]), LEAST_STEPS, MOST_STEPS).astype(int)
    for budget in np.unique(budgets):
        scores = arena.race({AGENT: arena.greedy, RANDOM: arena.random()}, budget, MOST_EPISODES)
        if no_better_than_random(scores[AGENT], scores[RANDOM]) is None:
            break
    return scores


def _hidden_time_limit(arena: Arena) -> Finding | None:
    """A good agent may always finish at the same step, so it is random play that decides."""
    score = arena.agent.score
    assert score is not None
    if score.truncated.any() or np.ptp(score.lengths) or arena.task.model:
        return None
    if not inspection.SHORTEST_LIMIT <= score.lengths[0] <= MOST_STEPS / LIMIT_EPISODES:
        return None
    return inspection.hidden_time_limit(arena.film(arena.random(), LIMIT_EPISODES).steps())


def _far_above_start(score: Score, history: History) -> bool:
    """The first returns logged are only roughly a random policy's, so the margin is wide."""
    first = next((row for row in history if "return" in row), None)
    if first is None or first["epsilon"] < 0.5:
        return False
    bar = max(4 * first["return"], first["return"] / 2)
    return bool(score.mean - 3 * standard_error(score.returns) > bar)


def no_better_than_random(score: Score, random: Score) -> Finding | None:
    # Where any walk finds the goal in the end, only the discounted return shows the gain.
    if beats(score.returns, random.returns) or beats(score.discounted, random.discounted):
        return None
    return Finding(
        "no-better-than-random",
        f"The agent's mean return, {score.mean:.4g} over {len(score.returns)} episodes, is not "
        f"clearly above random play's {random.mean:.4g} over {len(random.returns)}. Train for "
        "more steps, and run `qwell check` on the environment.",
    )


def collapse(score: Score, history: History, chosen_step: int | None) -> Finding | None:
    looks = [row for row in history if "eval_return" in row]
    if len(looks) < 3:
        return None
    peak, last = max(looks, key=lambda row: row["eval_return"]), looks[-1]
    before = (row for row in history if row["step"] <= peak["step"])
    floor = min(row.get(key, math.inf) for row in before for key in ("return", "eval_return"))
    gain, drop = peak["eval_return"] - floor, peak["eval_return"] - last["eval_return"]
    if not (gain > 0 and drop > max(gain / 2, float(score.returns.std()))):
        return None
    kept = ""
    if chosen_step and chosen_step < last["step"]:
        kept = f" The agent kept is from step {chosen_step:,}."
    return Finding(
        "collapse",
        f"The greedy return peaked at {peak['eval_return']:.4g} at step {peak['step']:,} and had "
        f"fallen to {last['eval_return']:.4g} by step {last['step']:,}.{kept} Lower "
        "learning_rate, raise replay_size, or end the run with stop_at.",
    )


def overestimation(score: Score, history: History, gamma: float) -> Finding | None:
    # Values look past a time limit, so a cut episode is taken to go on as it began.
    cut = score.truncated
    if gamma == 1 and cut.any():
        return None
    continued = score.discounted / np.where(cut, 1 - gamma**score.lengths, 1)
    realised = np.maximum(score.discounted, continued)
    looks = [row["eval_discounted"] for row in history if "eval_discounted" in row]
    scale = max(float(np.abs(realised).mean()), float(np.ptp(looks or [0])), 1e-6)
    gap = score.predicted - realised
    if not np.isfinite(gap).all():
        return None
    if gap.mean() <= scale / 2 + 3 * standard_error(gap):
        return None
    return Finding(
        "overestimation",
        f"The agent expects {score.predicted.mean():.4g} from its first states, but its "
        f"discounted return is {realised.mean():.4g}. Do not read its values as forecasts: train "
        "for longer, lower learning_rate, or switch double on if it is off.",
    )


def _one_action(arena: Arena, is_optimal: Callable[[Arena], bool]) -> Finding | None:
    steps, actions = arena.steps, arena.task.layout.actions
    had_choice = actions.count > 1 if steps.mask is None else (steps.mask.sum(-1) > 1).any()
    if not had_choice or (steps.action != steps.action[0]).any() or is_optimal(arena):
        return None
    return Finding(
        "one-action",
        f"The agent took action {actions.element(int(steps.action[0]))} in all "
        f"{len(steps.action):,} steps watched, so a constant would do as well. Unless that is the "
        "answer, train for more steps and check that the observation shows what matters.",
    )


def capped(score: Score) -> Finding | None:
    if not score.capped.any():
        return None
    return Finding(
        "capped-episodes",
        f"{score.capped.sum()} of {len(score.capped)} episodes had not ended after "
        f"{score.lengths.max():,} steps and were stopped, so the score depends on that cap. Set "
        "max_episode_steps, or see where the agent is stuck with `qwell watch`.",
    )
