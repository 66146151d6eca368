"""The outcome of variants over seeds: as data, a terminal table and a page."""

import os
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from qwell.report import charts
from qwell.report.pages import destination, number, render, write_page
from qwell.spreadsheet import as_text
from qwell.storage.table_file import write_csv
from qwell.studies.statistics import (
    LEAST_SEEDS,
    LEVEL,
    Estimate,
    holm,
    improvement,
    rank_sum_p_value,
    seeds_needed,
    typical,
)
from qwell.types import Array

CURVE_POINTS = 20

# Findings that a conclusion must mention, with what each says of a variant.
HACKING = "reward-hacking"
GRAVE_FINDINGS = {
    HACKING: "hacked the reward",
    "divergence": "diverged",
    "time-limit": "took a time limit for an end",
    "capped-episodes": "had endless episodes cut short",
    "no-better-than-random": "did not clearly beat random play",
    "worse-than-baseline": "did worse than a simple policy",
    "same-episode": "was scored on episodes that repeat each other",
}


class Trial(NamedTuple):
    """One run."""

    score: float
    steps: list[int]  # of its evaluations
    returns: list[float]
    findings: list[str]

    @classmethod
    def of(cls, score: float, history: list[dict[str, Any]], findings: list[str]) -> "Trial":
        looks = [row for row in history if row.get("eval_return") is not None]
        steps, returns = ([row[key] for row in looks] for key in ("step", "eval_return"))
        return cls(score, steps, returns, findings)


class Row(NamedTuple):
    """One variant. The estimates are interquartile means over seeds."""

    name: str
    scores: list[float]
    final: Estimate
    during: Estimate | None  # a curve's mean height, which also rewards speed and steadiness
    curve: Estimate | None
    improvement: Estimate | None  # over the first variant
    findings: dict[str, int]
    p_value: float | None  # of its difference from the first variant, adjusted for their number

    @property
    def differs(self) -> bool:
        return self.p_value is not None and self.p_value <= LEVEL

    @property
    def ends_above(self) -> bool:
        return bool(self.differs and self.improvement and self.improvement.value > 0.5)

    @property
    def faults(self) -> str:
        """Its grave findings in words, or nothing."""
        return " and ".join(
            f"{words} in {self.findings[kind]} of {len(self.scores)} runs"
            for kind, words in GRAVE_FINDINGS.items()
            if kind in self.findings
        )


def _span(estimate: Estimate | None, form: Any = number) -> str:
    if estimate is None:
        return "–"
    return f"{form(estimate.value)} ({form(estimate.low)} to {form(estimate.high)})"


@dataclass(repr=False)
class Study:
    env: str
    settings: dict[str, Any]
    seeds: list[int]
    trials: dict[str, list[Trial]]

    @cached_property
    def steps(self) -> Array:
        """Where every curve is read. A run that broke down keeps its last return."""
        logged = [trial.steps for each in self.trials.values() for trial in each if trial.steps]
        first, last = (max((steps[end] for steps in logged), default=0) for end in (0, -1))
        return np.linspace(first, last, CURVE_POINTS)

    @property
    def enough_seeds(self) -> bool:
        return len(self.seeds) >= seeds_needed(len(self.trials) - 1)

    @cached_property
    def rows(self) -> list[Row]:
        first, *others = ([trial.score for trial in each] for each in self.trials.values())
        p_values: list[float | None] = [None] * len(self.trials)
        if self.enough_seeds:
            p_values[1:] = holm([rank_sum_p_value(scores, first) for scores in others])
        rows: list[Row] = []
        for (name, trials), p_value in zip(self.trials.items(), p_values, strict=True):
            scores, during, curve = [trial.score for trial in trials], None, None
            if all(trial.steps for trial in trials):
                aligned = np.array([np.interp(self.steps, t.steps, t.returns) for t in trials])
                during, curve = typical(aligned.mean(-1)), typical(aligned.T)
            chance = improvement(scores, first) if rows else None
            findings = dict(Counter(kind for trial in trials for kind in trial.findings))
            rows.append(
                Row(name, scores, typical(scores), during, curve, chance, findings, p_value)
            )
        return rows

    @property
    def conclusions(self) -> list[str]:
        """A sentence for each comparison, then one for each variant with grave findings."""
        if self.enough_seeds:
            lines = [self._comparison(row) for row in self.rows[1:]]
        else:
            lines = [self._too_few_seeds()]
        return lines + [f"“{row.name}” {row.faults}." for row in self.rows if row.faults]

    def _too_few_seeds(self) -> str:
        count, needed = len(self.seeds), seeds_needed(len(self.rows) - 1)
        reason = f"any difference among {len(self.rows)} variants may be luck"
        if count < LEAST_SEEDS:
            reason = "a difference may be luck, and the intervals are too narrow"
        return (
            f"Too few seeds to tell: with {count}, {reason}. Use at least {needed}, and better 10."
        )

    def _comparison(self, row: Row) -> str:
        first = self.rows[0]
        ours, theirs = f"“{row.name}”", f"“{first.name}”"
        if len({*row.scores, *first.scores}) == 1:
            return f"{ours} ends level with {theirs} on every seed."
        if not row.differs:
            return f"{len(self.seeds)} seeds show no clear difference between {ours} and {theirs}."
        side, higher = ("above", row) if row.ends_above else ("below", first)
        if HACKING in higher.findings:
            return (
                f"{ours} ends {side} {theirs} in return, but that names no winner: "
                f"“{higher.name}” hacked the reward."
            )
        return f"{ours} ends {side} {theirs}."

    def beats_first(self, name: str) -> bool:
        """A return that was earned by hacking the reward beats nothing."""
        row = next(row for row in self.rows if row.name == name)
        return row.ends_above and HACKING not in row.findings

    def as_json(self) -> dict[str, Any]:
        variants = [
            {k: v._asdict() if isinstance(v, Estimate) else v for k, v in row._asdict().items()}
            for row in self.rows
        ]
        return {
            "env": self.env,
            "seeds": self.seeds,
            "curve_steps": self.steps.tolist(),
            "variants": variants,
            "enough_seeds": self.enough_seeds,
            "conclusions": self.conclusions,
        }

    def table(self) -> list[list[str]]:
        header = ["variant", "final return", "during training", f"P(beats {self.rows[0].name})"]
        chance = "{:.2f}".format
        return [header] + [
            [row.name, _span(row.final), _span(row.during), _span(row.improvement, chance)]
            for row in self.rows
        ]

    def __str__(self) -> str:
        table = self.table()
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        lines = ["  ".join(map(str.ljust, cells, widths)).rstrip() for cells in table]
        title = f"{self.env}: interquartile means of {len(self.seeds)} seeds, with 95% intervals"
        return "\n".join([title, "", *lines, "", *self.conclusions])

    __repr__ = __str__

    def _content(self) -> dict[str, Any]:
        curves, dots = [], []
        for index, row in enumerate(self.rows):
            shade = charts.colour(index)
            if row.curve:
                band = (np.array(row.curve.low), np.array(row.curve.high))
                curve = np.array(row.curve.value)
                curves.append(charts.Series(row.name, self.steps, curve, shade, band=band))
            ranks = np.linspace(0, 100, len(row.scores))
            dots.append(charts.Series(row.name, ranks, np.sort(row.scores), shade))
        profile = charts.plot(dots, "seeds from worst to best, %")
        return {"study": self, "curves": charts.plot(curves), "profile": profile}

    def write(self, path: str | os.PathLike[str]) -> None:
        """The page, or to a `.csv` a row for each evaluation of each run."""
        path = destination(path, ".html", ".htm", ".csv")
        if path.suffix.lower() != ".csv":
            return write_page(path, "study.html", **self._content())
        rows: list[list[Any]] = [["variant", "seed", "final_return", "step", "eval_return"]]
        for name, trials in self.trials.items():
            for seed, trial in zip(self.seeds, trials, strict=True):
                looks: list[Any] = list(zip(trial.steps, trial.returns, strict=True))
                rows += [[as_text(name), seed, trial.score, *look] for look in looks or [("", "")]]
        write_csv(path, rows)

    def _repr_html_(self) -> str:
        return render("study_body.html", **self._content())
