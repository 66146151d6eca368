"""Findings on why `auto` fell short, from what its attempts were for and how they ended."""

from collections.abc import Sequence

import numpy as np

from qwell.attempts import Attempt
from qwell.display.charts import History
from qwell.findings import Finding

# For each remedy, the finding's kind and what the user can try next.
CAUSES = {
    "memory": (
        "hidden-state",
        "Put what is hidden into the observation, or try algo='r2d2', which learns what to recall.",
    ),
    "noise": (
        "noisy-rewards",
        "Leave out observed values that cannot matter, or pay each step's expected reward. Rewards "
        "also look like noise if they depend on something seen earlier: then try algo='r2d2'.",
    ),
    "long horizon": (
        "long-horizon",
        "Pay for progress as it is made, or let each action last several steps.",
    ),
    "exploration": (
        "sparse-reward",
        "Pay for progress, start some episodes nearer the goal, or try algo='agent57'.",
    ),
    "capacity": (
        "hard-task",
        "Give the run's config.toml with more steps, or describe the state more directly.",
    ),
}
RISE = 0.05  # of all that the return has gained


def likely_cause(attempts: Sequence[Attempt]) -> Finding | None:
    """For an agent that does poorly. A remedy that helped a little comes before any other."""
    tried = {each.remedy: each for each in attempts if each.remedy in CAUSES}
    suspects = [tried[name] for name in CAUSES if name in tried]
    if not suspects:
        return None
    attempt = max(suspects, key=lambda each: each.is_kept)
    kind, advice = CAUSES[attempt.remedy]
    return Finding(
        kind,
        f"{attempt.reason} That is the likely cause of the poor return, and {attempt.steps:,} "
        f"steps with {attempt.keywords} did not overcome it. {advice}",
    )


def out_of_time(history: History, *, is_poor: bool) -> Finding | None:
    """For a run that `seconds` ended."""
    rows = [row for row in history if "eval_return" in row]
    steps, returns = (np.array([row[key] for row in rows]) for key in ("step", "eval_return"))
    advice = "Give more seconds, or go on with `qwell resume`."
    if is_poor:
        return Finding("out-of-time", f"The time was up before a good agent was found. {advice}")
    if len(rows) < 4:
        return None
    shares = np.array([0.5, 0.625, 0.75, 0.875, 1])
    late = np.interp(steps[0] + shares * (steps[-1] - steps[0]), steps, returns)
    before, after = late[:2].mean(), late[-2:].mean()
    if after - before <= max(RISE * (after - returns.min()), 2 * np.diff(late).std()):
        return None
    return Finding(
        "out-of-time",
        f"The time was up while the return was still rising, from {before:.4g} to {after:.4g} "
        f"over the last half of training. {advice}",
    )
