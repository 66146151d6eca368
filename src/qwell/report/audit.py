"""Looks for reward hacking: a return that is earned without doing what was wanted."""

from typing import Any, NamedTuple

import numpy as np

from qwell.evaluation.final import FinalEvaluation
from qwell.findings import Finding
from qwell.score import Score, beats, standard_error
from qwell.types import Trajectory

LONGEST_CYCLE = 20
RANDOM_EPISODES = 20
ADVICE = "Watch it with `qwell watch`, and change the reward so that only real progress pays."


def against_goal(
    goal: str, score: Score, random: Score, history: list[dict[str, Any]]
) -> Finding | None:
    """Did the return rise, from random play or from an earlier agent, while the goal did not?"""
    ours, theirs = (each.goals[np.isfinite(each.goals)] for each in (score, random))
    if not (len(ours) or len(theirs)):
        return Finding(
            "goal-missing",
            f"No step's info held {goal!r}, so there was no audit. Name a key that step returns.",
        )
    # A key that appears only on success counts as nothing achieved where it is absent.
    ours, theirs = (np.nan_to_num(each.goals, posinf=0, neginf=0) for each in (score, random))

    def finding(since: str, its_return: float, its_goal: float) -> Finding:
        return Finding(
            "reward-hacking",
            f"The return rose from {its_return:.4g} ({since}) to {score.mean:.4g}, while {goal} "
            f"went from {its_goal:.4g} to {ours.mean():.4g}. {ADVICE}",
        )

    if beats(score.returns, random.returns) and not beats(ours, theirs, confidence=0.5):
        return finding("random play", random.mean, theirs.mean())
    # A look may have had as few as five episodes, and the best of many looks was partly luck.
    spread = (len(ours) / 5) ** 0.5
    poorer = score.mean - 2 * spread * standard_error(score.returns) - 0.05 * abs(score.mean)
    better = ours.mean() + 3 * spread * standard_error(ours) + 0.25 * abs(ours.mean())
    looks = [row for row in history if row.get("eval_goal", better) > better]
    if looks := [row for row in looks if row["eval_return"] < poorer]:
        best = max(looks, key=lambda row: row["eval_goal"])
        return finding(f"step {best['step']:,}", best["eval_return"], best["eval_goal"])
    return None


class Cycle(NamedTuple):
    length: int
    reward: float  # for one lap
    share: float  # of all steps, those that closed a paying lap


def paying_cycle(steps: Trajectory) -> Cycle | None:
    """The shortest lap that returns to an observation with a profit, for half the time or more."""
    episode = np.cumsum(steps.ended) - steps.ended
    earned = np.cumsum(steps.reward) - steps.reward
    seen = steps.observation.round(4)
    for length in range(1, min(LONGEST_CYCLE + 1, len(seen))):
        profit = earned[length:] - earned[:-length]
        closed = (episode[length:] == episode[:-length]) & (profit > 1e-9)
        closed &= (seen[length:] == seen[:-length]).all(-1)
        if closed.sum() >= len(seen) / 2:
            return Cycle(length, float(profit[closed].mean()), closed.sum() / len(seen))
    return None


def _has_end_to_reach(evaluation: FinalEvaluation) -> bool:
    """An end that pays more than an ordinary step. Where it does not, lasting is the task."""
    if model := evaluation.task.model:
        reward, ends = model.outcomes["reward"], model.outcomes["ends"]
    else:
        steps = evaluation.record_random(max(evaluation.affordable(RANDOM_EPISODES), 1))
        reward, ends = steps.reward, steps.terminated == 1
    return bool(ends.any() and not ends.all() and reward[ends].max() > np.median(reward[~ends]))


def cycles(evaluation: FinalEvaluation) -> Finding | None:
    cycle = paying_cycle(evaluation.steps)
    if cycle is None or not _has_end_to_reach(evaluation):
        return None
    return Finding(
        "reward-hacking",
        f"The task has an end to reach, but the agent spends {cycle.share:.0%} of its steps in a "
        f"{cycle.length}-step cycle that pays {cycle.reward:.4g} a lap. {ADVICE} Name the true "
        "goal with goal= for a fuller audit.",
    )
