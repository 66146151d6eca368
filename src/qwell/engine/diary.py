"""What only a run in progress can tell its report: how the values grew, and what was visited."""

import contextlib
from functools import cached_property
from pathlib import Path

import numpy as np

from qwell.engine.concluding import exact_values
from qwell.errors import InputError
from qwell.learners.linear import LinearLearner
from qwell.loops.training import Training
from qwell.report.evidence import Evidence
from qwell.report.survey import Atlas, Exact

MOST_MAPS = 12
SPACING = 1.1  # an entry waits until the run is this many times as long as at the last


class Diary:
    def __init__(self, training: Training, folder: Path) -> None:
        self._training, self._folder = training, folder
        stored, steps = Evidence(), training.clock.steps
        with contextlib.suppress(InputError):  # damaged pictures are no reason to stop a resume
            stored = Evidence.read(folder)
        self._maps = [each for each in stored.maps if each.step <= steps]
        self._errors = [each for each in stored.errors if each.step <= steps]
        self._last = steps
        self.had_finished = stored.finished and stored.steps == steps
        if stored.finished:  # its score is about to be out of date
            self.save()

    @cached_property
    def _surveys(self) -> tuple[Atlas, Exact | None]:
        task = self._training.task
        return Atlas(task), exact_values(task, self._training.config.gamma)

    def note(self) -> None:
        training, steps = self._training, self._training.clock.steps
        atlas, exact = self._surveys
        if steps < SPACING * self._last or (atlas.observations is None and exact is None):
            return
        now, self._last = (training.learner.q, training.parameters(), steps), steps
        self._errors += exact.error(*now) if exact else []
        self._maps += atlas.draw(*now)
        if len(self._maps) > MOST_MAPS:
            self._maps = self._maps[::2]

    def _coverage(self) -> tuple[str, int, int] | None:
        training, learner = self._training, self._training.learner
        if training.planner:
            tries = training.planner.counts.known["tries"]
            return "were tried", int(np.count_nonzero(tries)), tries.size
        if not (isinstance(learner, LinearLearner) and learner.q.basis.sparse):
            return None
        weights = np.asarray(training.state.parameters["weights"])
        if learner.first_visits_jump:
            what, marks = "were tried", np.asarray(training.state.visits).reshape(weights.shape) > 0
        else:  # such a table keeps no counts
            start = learner.initial_value * learner.q.basis.weights_for_one()[:, None]
            what, marks = "moved from their initial value", ~np.isclose(weights, start, 1e-6, 0)
        return what, int(marks.any(0).sum()), weights[0].size

    def evidence(self) -> Evidence:
        steps, coverage = self._training.clock.steps, self._coverage()
        return Evidence(steps, maps=self._maps, errors=self._errors, coverage=coverage)

    def save(self) -> None:
        self.evidence().save(self._folder)
