"""Notices values that have grown beyond what the rewards allow."""

from qwell.findings import Finding
from qwell.training.loop import LoopCallback, Row, Training


class DivergenceCheck(LoopCallback):
    def __init__(self, training: Training) -> None:
        self._training = training

    def after_iteration(self, row: Row) -> None:
        training, record = self._training, self._training.record
        extremes = training.algorithm.extremes(training.state, training.statistics)
        if record.divergence or extremes is None:
            return
        gamma = training.state.hyperparameters.gamma
        longest = max(record.longest_episode, int(training.unfinished.length.max()))
        allowed = extremes.reward * (1 / (1 - gamma) if gamma < 1 else 10 * longest)
        # Values start wherever they were initialised, which is no fault.
        if not extremes.value <= 3 * allowed + extremes.initial_value:
            record.divergence = Finding(
                "divergence",
                f"Values reached {extremes.value:.3g} by step {row['step']:,}, but the rewards "
                f"seen allow at most {allowed:.3g}. Lower learning_rate or gamma, or steady the "
                "targets with double, layer_norm or a longer target_every.",
            )
