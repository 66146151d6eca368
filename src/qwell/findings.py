"""A problem with a run or an environment, as it is reported to the user."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Finding:
    kind: str
    message: str  # the evidence, then what to do next

    def __str__(self) -> str:
        return f"Finding ({self.kind}): {self.message}"
