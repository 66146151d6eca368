"""A budget of wall-clock time, and the callback that ends training soon enough to keep it."""

import math
import time

from qwell.training.loop import LoopCallback, Row, Training

RESERVED_SHARE, RESERVED_SECONDS = 0.06, 1.5  # for choosing the agent, scoring it and the report
COOLING_SHARE = 0.25  # of the time that an attempt has had
AMPLE_STEPS = 300_000


class TimeBudget:
    """`seconds` None is no limit. `start` is by `time.monotonic`."""

    def __init__(self, seconds: float | None = None, start: float = 0.0) -> None:
        self._end = start + (seconds or math.inf)
        self._reserve = (
            min(RESERVED_SHARE * seconds + RESERVED_SECONDS, seconds / 2) if seconds else 0
        )
        self.rate = math.inf  # training steps a second

    @property
    def left_to_train(self) -> float:
        return self._end - self._reserve - time.monotonic()

    def allowance(self, trained: int = 0) -> float:
        """The steps that evaluation has time for. Ample time is no limit, so it changes nothing."""
        if self._end == math.inf:
            return math.inf
        steps = self.rate * max(self._end - time.monotonic(), self._reserve / 10)
        return math.inf if steps > max(AMPLE_STEPS, trained) else max(steps, 1)


class Deadline(LoopCallback):
    """Towards the end it lowers the learning rate, as when progress has ended."""

    def __init__(self, training: Training, budget: TimeBudget) -> None:
        self._training, self._budget = training, budget
        self._first: tuple[float, int] | None = None
        self._is_cooling = False

    def on_rollout(self, steps: int) -> bool:
        now = time.monotonic()
        self._first = self._first or (now, steps)  # leaves compilation out of the rate
        if steps > self._first[1]:
            self._budget.rate = (steps - self._first[1]) / max(now - self._first[0], 1e-9)
        return self._budget.left_to_train < self._training.config.rollout_steps / self._budget.rate

    def _is_time_to_cool(self) -> bool:
        if self._first is None or self._budget.rate == math.inf:
            return False
        return self._budget.left_to_train < COOLING_SHARE * (time.monotonic() - self._first[0])

    def after_iteration(self, row: Row) -> None:
        clock, config, left = (
            self._training.clock,
            self._training.config,
            self._budget.left_to_train,
        )
        if self.on_rollout(clock.steps) or (self._is_cooling and self._training.stop_reason()):
            self.stop_reason = "seconds"
            if self._is_cooling:  # so that a resumed run goes on
                clock.cooling = None
        elif self._is_time_to_cool():
            end = clock.steps + math.ceil(left * self._budget.rate) + 1
            is_ending = (
                config.steps or config.episodes or (clock.cooling and clock.cooling[1] < end)
            )
            if not (is_ending or self._is_cooling):
                clock.cooling = (clock.cooling[0] if clock.cooling else clock.steps, end)
                self._is_cooling = True
