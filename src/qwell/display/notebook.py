"""HTML for notebooks: a live learning curve, an agent's summary and a score's histogram.

Everything here takes plain data, so that `Agent` and `Score` can import it.
"""

import time
from collections.abc import Mapping

import numpy as np
from markupsafe import Markup

from qwell.display import charts

REDRAW_SECONDS = 0.3
MOST_BINS = 8


def _box(*lines: str) -> str:
    """Escapes every line that is not `Markup`."""
    return str(Markup('<div style="max-width:520px">{}</div>').format(Markup("<br>").join(lines)))


class LiveCurve:
    """Redraws one notebook output as `history` grows."""

    def __init__(self, history: charts.History) -> None:
        from IPython.display import display

        self._history = history
        self._next_redraw = 0.0
        self._output = display({"text/plain": "Compiling…"}, raw=True, display_id=True)

    def draw(self, last: bool = False) -> None:
        if self._history and (last or time.monotonic() >= self._next_redraw):
            steps = f"{self._history[-1]['step']:,} steps"
            title = Markup("<b>Return</b> after {}").format(steps)
            html = _box(title, charts.learning_curve(self._history))
            self._output.update({"text/html": html, "text/plain": steps}, raw=True)
            self._next_redraw = time.monotonic() + REDRAW_SECONDS


def score_html(summary: str, returns: np.ndarray) -> str:
    counts, edges = np.histogram(returns, min(len(np.unique(returns)), MOST_BINS))
    names = [charts.rounded(middle) for middle in (edges[1:] + edges[:-1]) / 2]
    histogram = charts.bars(names, counts / counts.sum(), "share of episodes by return")
    return _box(Markup("<b>Mean return</b> {}").format(summary), histogram)


def summary_html(
    *,
    algo: str,
    env: str | None,
    steps: int,
    verdict: str | None,
    score: str | None,
    findings: Mapping[str, str],
    history: charts.History,
) -> str:
    """An agent's summary. `findings` maps each finding's kind to its message."""
    lines: list[str] = [Markup("<b>{}</b> on {}, {:,} steps").format(algo, env, steps)]
    if verdict:
        lines.append(verdict)
    if score:
        lines.append(f"Mean return {score}")
    lines += [Markup("<b>{}</b>: {}").format(kind, message) for kind, message in findings.items()]
    return _box(*lines, charts.learning_curve(history))
