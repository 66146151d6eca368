"""What a run stores for its report, so that the page can be made with no environment."""

from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from qwell.errors import InputError
from qwell.findings import Finding
from qwell.score import Standing
from qwell.storage import tensors

EVIDENCE_FILE = "evidence.safetensors"
REPORT_FILE = "report.html"


@dataclass
class Axis:
    label: str
    low: float
    high: float


@dataclass
class StateMap:
    """The best value and action of each cell, row after row, from the top."""

    step: int
    columns: int
    x: Axis | None  # None where the cells are only numbered states
    y: Axis | None
    values: list[float]
    actions: list[int]


@dataclass
class ExactError:
    """Root mean square errors."""

    step: int
    everywhere: float  # of every action in every state that can be reached
    on_path: float  # of the best value, in the states that the optimal policy visits


@dataclass
class Evidence:
    steps: int = 0
    finished: bool = False
    stop_reason: str | None = None
    chosen_step: int | None = None
    on_twin: bool = False
    optimal: bool = False  # the task's model approves of every action that was watched
    threshold: float | None = None
    score: Standing | None = None
    estimate: str | None = None  # from a log
    findings: list[Finding] = field(default_factory=list)
    rivals: list[Standing] = field(default_factory=list)  # on the same episodes
    action_names: list[str] = field(default_factory=list)
    action_shares: list[float] = field(default_factory=list)
    predicted: list[float] = field(default_factory=list)
    realised: list[float] = field(default_factory=list)
    maps: list[StateMap] = field(default_factory=list)
    errors: list[ExactError] = field(default_factory=list)
    coverage: tuple[str, int, int] | None = None  # what was counted, how many, and of how many
    clip: bytes | None = None  # a GIF

    def save(self, folder: Path) -> None:
        tensors.write(folder / EVIDENCE_FILE, "evidence", {}, msgspec.to_builtins(self))

    @classmethod
    def read(cls, folder: Path) -> "Evidence":
        """Empty where the run stored none."""
        if not (path := folder / EVIDENCE_FILE).is_file():
            return cls()
        try:
            return msgspec.convert(tensors.read(path, "evidence")[1], cls)
        except msgspec.ValidationError as error:
            raise InputError(f"{path} is damaged ({error}). Delete it, and report again.") from None
