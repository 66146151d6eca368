"""Restarts random play that has gone on for long in a task with no time limit."""

from qwell.evaluation.collect import LONGEST_RANDOM_EPISODE
from qwell.training.loop import LoopCallback, Row, Training


class EpisodeRestarts(LoopCallback):
    """Without it, a state that cannot be left would fill a batch method's whole data set."""

    def __init__(self, training: Training) -> None:
        self._training = training
        self._set_deadline()

    def _set_deadline(self) -> None:
        training = self._training
        left = LONGEST_RANDOM_EPISODE - int(training.unfinished.length.max())
        self.deadline = training.clock.steps + left * training.config.envs

    def after_iteration(self, row: Row) -> None:
        if self._training.unfinished.length.max() >= LONGEST_RANDOM_EPISODE:
            self._training.restart_episodes()
        self._set_deadline()
