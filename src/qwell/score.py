"""The outcome of playing some episodes."""

import dataclasses
import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from qwell.types import Array


class Tail(NamedTuple):
    """A rare, large reward that training saw, and that a sample of episodes may have missed."""

    size: float  # above an ordinary step's reward; negative for a loss
    rate: float  # the most times an episode that it can have come


@dataclass(frozen=True, repr=False, eq=False)
class Score:
    """One entry for each episode, in the environment's own units."""

    returns: Array
    discounted: Array  # the returns under the agent's γ
    lengths: Array
    capped: Array  # Qwell stopped the episode, because nothing else did
    truncated: Array  # a time limit or the cap ended it
    predicted: Array  # the agent's value of the first state; NaN for a plain function
    goals: Array  # the last value of the `goal` key; NaN where there is none

    @property
    def mean(self) -> float:
        return float(self.returns.mean())

    @property
    def mean_goal(self) -> float | None:
        known = self.goals[np.isfinite(self.goals)]
        return float(known.mean()) if len(known) else None

    @property
    def interval(self) -> tuple[float, float]:
        """Student's 95% confidence interval for the mean."""
        from scipy.special import stdtrit  # slow to import, and training has no need of it

        if len(self.returns) < 2:
            return -math.inf, math.inf
        half = float(stdtrit(len(self.returns) - 1, 0.975)) * standard_error(self.returns)
        return self.mean - half, self.mean + half

    def as_json(self) -> dict[str, Any]:
        return {
            "mean_return": self.mean,
            "interval": self.interval,
            "episodes": len(self.returns),
            "mean_length": float(self.lengths.mean()),
            "capped": int(self.capped.sum()),
        } | ({} if self.mean_goal is None else {"mean_goal": self.mean_goal})

    def __str__(self) -> str:
        low, high = self.interval
        capped = f", {self.capped.sum()} of them capped" if self.capped.any() else ""
        return (
            f"{self.mean:.5g} (95% interval {low:.5g} to {high:.5g}) over {len(self.returns)} "
            f"episodes{capped}"
        )

    def _repr_html_(self) -> str:
        from qwell.report.notebook import score_html

        return score_html(self)

    def __repr__(self) -> str:
        return f"<Score {self}>"


@dataclass
class Standing:
    """A policy's mean return, with its 95% interval."""

    name: str
    mean: float
    low: float
    high: float
    episodes: int
    goal: float | None = None
    discounted: tuple[float, float] | None = None  # the mean, and its standard error

    @classmethod
    def of(cls, name: str, score: Score) -> "Standing":
        discounted = (float(score.discounted.mean()), standard_error(score.discounted))
        return cls(
            name, score.mean, *score.interval, len(score.returns), score.mean_goal, discounted
        )

    def earns_sooner(self, other: "Standing") -> bool:
        if not (self.discounted and other.discounted):
            return False
        (ours, our_error), (theirs, their_error) = self.discounted, other.discounted
        return ours - theirs > 2 * math.hypot(our_error, their_error) + 1e-6 * abs(theirs)


def joined(scores: list[Score], keep: int | None = None) -> Score:
    columns = zip(*map(dataclasses.astuple, scores), strict=True)
    return Score(*(np.concatenate(column)[:keep] for column in columns))


def standard_error(values: Array) -> float:
    return float(values.std(ddof=1)) / math.sqrt(len(values)) if len(values) > 1 else 0.0


def beats(ours: Array, theirs: Array, confidence: float = 2.0) -> bool:
    """Whether one sample's mean is above another's by so many standard errors, and by rounding."""
    doubt = confidence * math.hypot(standard_error(ours), standard_error(theirs))
    return bool(ours.mean() - theirs.mean() > doubt + 1e-9 * abs(theirs.mean()))
