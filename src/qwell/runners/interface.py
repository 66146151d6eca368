"""What the training loop asks of a runner."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np

from qwell.types import Array, Metrics, Schedule

# Told the steps taken so far, between rollouts. It returns True to cut the iteration short.
type OnRollout = Callable[[int], bool]


class Played(NamedTuple):
    """What an iteration's rollouts leave for the log."""

    reward: Array  # [time, env]
    is_last: Array
    is_padding: Array | None
    metrics: Array  # [rollout, len(Metrics)]

    @property
    def totals(self) -> Metrics:
        each = Metrics(*self.metrics.T.astype(float))
        return Metrics(each.loss.sum(), each.value.sum(), each.largest_value.max())


class RolloutRunner(Protocol):
    env_state: Any  # None where the environments' state cannot be saved

    def start(self, rng: np.random.Generator) -> None:
        """Begin a new episode in every environment."""

    def run(
        self,
        learner: Any,
        schedule: Schedule,
        steps: int,
        rng: np.random.Generator,
        on_rollout: OnRollout,
    ) -> tuple[Any, Played]:
        """Act and update for each rollout, after `steps` in all. It consumes `learner`."""
