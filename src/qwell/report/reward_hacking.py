"""Detects reward hacking: a high return that is earned without doing what was wanted."""

from typing import NamedTuple

import numpy as np

from qwell.display.charts import History
from qwell.evaluation.final import FinalEvaluation
from qwell.findings import Finding
from qwell.score import Score, beats, standard_error
from qwell.types import Trajectory

LONGEST_CYCLE = 20
RANDOM_EPISODES = 20
ADVICE = "Watch it with `qwell watch`, and change the reward so that only real progress pays."


def against_goal(goal: str, score: Score, random: Score, history: History) -> Finding | None:
    """Did the return rise, from random play or from an earlier agent, while the goal did not?"""
    if score.mean_goal is None and random.mean_goal is None:
        return Finding(
            "goal-missing",
            f"No step's info held {goal!r}, so there was no audit. Name a key that step returns.",
        )
    # Some environments give the key only on success, so an episode without it counts as zero.
    goals = np.nan_to_num(score.goals, posinf=0, neginf=0)
    random_goals = np.nan_to_num(random.goals, posinf=0, neginf=0)

    def finding(since: str, earlier_return: float, earlier_goal: float) -> Finding:
        return Finding(
            "reward-hacking",
            f"The return rose from {earlier_return:.4g} ({since}) to {score.mean:.4g}, while "
            f"{goal} went from {earlier_goal:.4g} to {goals.mean():.4g}. {ADVICE}",
        )

    if beats(score.returns, random.returns) and not beats(goals, random_goals, confidence=0.5):
        return finding("random play", random.mean, random_goals.mean())
    # The margins are wide because an evaluation in training may have had only five episodes,
    # and the best of many evaluations is partly luck.
    spread = (len(goals) / 5) ** 0.5
    low_return = score.mean - 2 * spread * standard_error(score.returns) - 0.05 * abs(score.mean)
    high_goal = goals.mean() + 3 * spread * standard_error(goals) + 0.25 * abs(goals.mean())
    earlier = [
        row
        for row in history
        if row.get("eval_goal", high_goal) > high_goal and row["eval_return"] < low_return
    ]
    if not earlier:
        return None
    best = max(earlier, key=lambda row: row["eval_goal"])
    return finding(f"step {best['step']:,}", best["eval_return"], best["eval_goal"])


class Cycle(NamedTuple):
    length: int
    reward: float  # for one lap
    share: float  # the fraction of all steps that completed a lap with a positive reward


def paying_cycle(steps: Trajectory) -> Cycle | None:
    """The shortest cycle of observations that has a positive reward and fills half the steps."""
    episode = np.cumsum(steps.is_last) - steps.is_last
    earned = np.cumsum(steps.reward) - steps.reward
    observations = steps.observation.round(4)
    total = len(observations)
    for length in range(1, min(LONGEST_CYCLE + 1, total)):
        profit = earned[length:] - earned[:-length]
        closed = (episode[length:] == episode[:-length]) & (profit > 1e-9)
        closed &= (observations[length:] == observations[:-length]).all(-1)
        if closed.sum() >= total / 2:
            return Cycle(length, float(profit[closed].mean()), closed.sum() / total)
    return None


def _has_terminal_reward(evaluation: FinalEvaluation) -> bool:
    """Whether terminating can pay more than an ordinary step. If not, the task is to survive."""
    if model := evaluation.task.model:
        reward, ends = model.outcomes["reward"], model.outcomes["ends"]
    else:
        steps = evaluation.record_random(max(evaluation.affordable(RANDOM_EPISODES), 1))
        reward, ends = steps.reward, steps.terminated
    return bool(ends.any() and not ends.all() and reward[ends].max() > np.median(reward[~ends]))


def cycles(evaluation: FinalEvaluation) -> Finding | None:
    cycle = paying_cycle(evaluation.steps)
    if cycle is None or not _has_terminal_reward(evaluation):
        return None
    return Finding(
        "reward-hacking",
        f"The task has an end to reach, but the agent spends {cycle.share:.0%} of its steps in a "
        f"{cycle.length}-step cycle that pays {cycle.reward:.4g} a lap. {ADVICE} Name the true "
        "goal with goal= for a fuller audit.",
    )
