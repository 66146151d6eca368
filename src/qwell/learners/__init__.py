"""Learners: pure functions that turn a round of experience into better parameters."""

from typing import Any, Protocol

import numpy as np

from qwell.types import Array, Parameters, Plan, Stats, Trajectory


class Learner(Protocol):
    """Hashable and free of state, so that equal learners share their compiled programs.

    A state is a NamedTuple whose `parameters` are those to act with.
    """

    def __hash__(self) -> int: ...

    @property
    def q(self) -> Any:
        """The Q-function."""

    @property
    def cued(self) -> bool:
        """Whether it acts through `mind`, and needs each step's cue."""

    def initial_state(self, rng: np.random.Generator, example: Trajectory) -> Any: ...

    def draws(self, rng: np.random.Generator, rounds: int) -> dict[str, Array]:
        """Random numbers for so many rounds. Those under `acting` go to the Q-function."""

    def learn(self, state: Any, steps: Trajectory, plan: Plan) -> tuple[Any, Stats]: ...

    def interrupt(self, state: Any) -> Any:
        """Note that the episodes under way were abandoned."""

    def shipped(self, state: Any) -> Parameters:
        """The parameters to evaluate and to save."""

    def gauges(self, state: Any) -> dict[str, float]:
        """Figures for the log."""
