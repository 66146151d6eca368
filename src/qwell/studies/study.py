"""The outcome of variants over seeds: as data, a terminal table and a page."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from qwell.config.keywords import PathLike
from qwell.display import charts
from qwell.findings import Finding
from qwell.report.pages import destination, number, render, write_page
from qwell.score import Score, ScoreSummary
from qwell.spreadsheet import as_text
from qwell.storage.table_file import write_csv
from qwell.studies import statistics
from qwell.studies.statistics import IntervalEstimate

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


class RunResult(NamedTuple):
    """What a study keeps of one run."""

    score: float
    steps: list[int]  # of its evaluations
    returns: list[float]
    findings: list[str]

    @classmethod
    def of(
        cls,
        score: Score | ScoreSummary | None,
        history: list[dict[str, Any]],
        findings: Iterable[Finding],
    ) -> "RunResult":
        assert score is not None
        evaluations = [row for row in history if row.get("eval_return") is not None]
        steps = [row["step"] for row in evaluations]
        returns = [row["eval_return"] for row in evaluations]
        return cls(score.mean, steps, returns, [finding.kind for finding in findings])


class VariantRow(NamedTuple):
    """A row of the study's table. The estimates are interquartile means over seeds."""

    name: str
    scores: list[float]
    final: IntervalEstimate[float]
    during: IntervalEstimate[float] | None  # the curve's mean height, which also rewards speed
    curve: IntervalEstimate[list[float]] | None
    improvement: IntervalEstimate[float] | None  # the probability of beating the first variant
    findings: dict[str, int]
    p_value: float | None  # of its difference from the first variant, adjusted for their number

    @property
    def differs(self) -> bool:
        return self.p_value is not None and self.p_value <= statistics.LEVEL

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


def _span(estimate: IntervalEstimate[float] | None, form: Callable[[float], str] = number) -> str:
    if estimate is None:
        return "–"
    return f"{form(estimate.value)} ({form(estimate.low)} to {form(estimate.high)})"


@dataclass(repr=False)
class Study:
    """What `compare` and `ablate` return. `runs` holds each variant's results, a seed each."""

    env: str
    settings: dict[str, object]
    seeds: list[int]
    runs: dict[str, list[RunResult]]

    @cached_property
    def steps(self) -> NDArray[np.float64]:
        """The steps at which every curve is read. A run that broke down keeps its last return."""
        logged = [run.steps for each in self.runs.values() for run in each if run.steps]
        first = max((steps[0] for steps in logged), default=0)
        last = max((steps[-1] for steps in logged), default=0)
        return np.linspace(first, last, CURVE_POINTS)

    @property
    def enough_seeds(self) -> bool:
        return len(self.seeds) >= statistics.seeds_needed(len(self.runs) - 1)

    @cached_property
    def rows(self) -> list[VariantRow]:
        scores = {name: [run.score for run in runs] for name, runs in self.runs.items()}
        first, *others = scores
        p_values = {}
        if self.enough_seeds:
            raw = [statistics.rank_sum_p_value(scores[name], scores[first]) for name in others]
            p_values = dict(zip(others, statistics.holm(raw), strict=True))
        rows = []
        for name, runs in self.runs.items():
            during = curve = improvement = None
            if all(run.steps for run in runs):
                curves = np.array([np.interp(self.steps, run.steps, run.returns) for run in runs])
                during = statistics.typical(curves.mean(-1))
                curve = statistics.typical(curves.T)
            if name != first:
                improvement = statistics.improvement(scores[name], scores[first])
            final = statistics.typical(scores[name])
            findings = dict(Counter(kind for run in runs for kind in run.findings))
            p_value = p_values.get(name)
            rows.append(
                VariantRow(name, scores[name], final, during, curve, improvement, findings, p_value)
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
        count = len(self.seeds)
        needed = statistics.seeds_needed(len(self.rows) - 1)
        reason = f"any difference among {len(self.rows)} variants may be luck"
        if count < statistics.LEAST_SEEDS:
            reason = "a difference may be luck, and the intervals are too narrow"
        return (
            f"Too few seeds to tell: with {count}, {reason}. Use at least {needed}, and better 10."
        )

    def _comparison(self, row: VariantRow) -> str:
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

    def as_json(self) -> dict[str, object]:
        variants = [
            {k: v._asdict() if isinstance(v, IntervalEstimate) else v for k, v in fields.items()}
            for fields in map(VariantRow._asdict, self.rows)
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

    def write(self, path: PathLike) -> None:
        """Write the page, or a `.csv` with a row for each evaluation of each run."""
        path = destination(path, ".html", ".htm", ".csv")
        if path.suffix.lower() != ".csv":
            return write_page(path, "study.html", **self._content())
        rows: list[list[Any]] = [["variant", "seed", "final_return", "step", "eval_return"]]
        for name, runs in self.runs.items():
            for seed, run in zip(self.seeds, runs, strict=True):
                evaluations = zip(run.steps, run.returns, strict=True) if run.steps else [("", "")]
                rows += [[as_text(name), seed, run.score, *each] for each in evaluations]
        write_csv(path, rows)

    def _repr_html_(self) -> str:
        return render("study_body.html", **self._content())
