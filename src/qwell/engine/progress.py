"""Live progress: a bar on standard error if that is a terminal, or a curve in a notebook."""

import math
import sys
import time
from typing import Any

from qwell.loops.training import Training


def _in_notebook() -> bool:
    ipython = sys.modules.get("IPython")
    return ipython is not None and hasattr(ipython.get_ipython(), "kernel")


class ProgressBar:
    def __init__(self, training: Training, wanted: bool, history: list[dict[str, Any]]) -> None:
        self._training = training
        self._curve = None
        if wanted and _in_notebook():
            from qwell.report.notebook import LiveCurve

            self._curve = LiveCurve(history)
        self._shown = wanted and sys.stderr is not None and sys.stderr.isatty()
        self._latest: dict[str, Any] = {}
        self._first: tuple[float, int] | None = None

    def __enter__(self) -> "ProgressBar":
        if self._shown:
            from rich import console, progress

            self._bar = progress.Progress(
                progress.BarColumn(bar_width=12),
                progress.TextColumn("{task.description}", markup=False),
                console=console.Console(stderr=True),
                transient=True,
                redirect_stdout=False,
                refresh_per_second=5,
            )
            self._task = self._bar.add_task("compiling", total=None)
            self._bar.start()
        return self

    def __exit__(self, *exception: object) -> None:
        if self._shown:
            self._bar.stop()
        if self._curve:
            self._curve.draw(last=True)

    def note(self, row: dict[str, Any]) -> None:
        self._latest |= row
        if self._curve:
            self._curve.draw()

    def update(self, steps: int) -> None:
        if not self._shown:
            return
        training, now = self._training, time.perf_counter()
        self._first = self._first or (now, steps)  # leaves compilation out of the rate
        rate = (steps - self._first[1]) / max(now - self._first[0], 1e-9)
        total = training.last_step
        if training.config.episodes and training.clock.episodes:
            total = steps * training.config.episodes // training.clock.episodes
        # With no budget, all that is known is when the run would end if nothing improved.
        end = total or training.expected_last_step
        seconds = math.ceil(max(end - steps, 0) / rate) if rate else 0
        parts = [f"{steps:,} steps", f"return {self._latest.get('return', math.nan):.4g}"]
        parts += [f"ε {self._latest.get('epsilon', 1):.2f}", f"{rate:,.0f}/s"]
        parts += [f"{'' if total else '~'}{seconds // 60}:{seconds % 60:02} left"]
        self._bar.update(self._task, description="  ".join(parts), completed=steps, total=end)
