"""What `auto` tried in a run, why, and what came of it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field


@dataclass
class Attempt:
    """One training run from the start, with `settings` beside those that the user gave."""

    remedy: str = "defaults"  # or a name from auto/remedies.py
    reason: str = ""
    settings: dict[str, object] = field(default_factory=dict)
    steps: int = 0
    mean_return: float | None = None
    is_kept: bool = False  # its agent is the best so far

    @property
    def keywords(self) -> str:
        return ", ".join(f"{name}={value!r}" for name, value in self.settings.items())

    def __str__(self) -> str:
        earned = "" if self.mean_return is None else f" earned {self.mean_return:.4g}"
        outcome = f"{self.remedy}{earned} after {self.steps:,} steps{', kept' * self.is_kept}."
        given = f"Settings: {self.keywords}." if self.settings else ""
        return " ".join(filter(None, [outcome, self.reason, given]))


@dataclass
class SearchRecord:
    """A checkpoint holds it as JSON."""

    given: list[str]  # the names of the user's own settings, which no attempt changes
    attempts: list[Attempt]
    current: int = 0  # the index of the one that is training
    was_cut_short: bool = False  # the first attempt was
    is_over: bool = False

    @property
    def best(self) -> int | None:
        return next((index for index, each in enumerate(self.attempts) if each.is_kept), None)


def kept_rows[Row: Mapping[str, float]](
    history: Sequence[Row], attempts: Sequence[Attempt]
) -> list[Row]:
    """The rows of the log that belong to the attempt whose agent was kept."""
    kept = next((number for number, each in enumerate(attempts, 1) if each.is_kept), None)
    return [row for row in history if kept in (None, row.get("attempt", 1))]
