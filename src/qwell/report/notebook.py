"""What a notebook shows: a live learning curve, an agent and a score."""

import time
from typing import Any

import numpy as np
from markupsafe import Markup

from qwell.agent import Agent
from qwell.report import charts
from qwell.report.pages import number
from qwell.report.run_page import return_curve
from qwell.score import Score

REDRAW_SECONDS = 0.3
BOX = Markup('<div style="max-width:520px">{}</div>')


class LiveCurve:
    """Redraws one output as `history` grows."""

    def __init__(self, history: list[dict[str, Any]]) -> None:
        from IPython.display import display

        self._history, self._due = history, 0.0
        self._output = display({"text/plain": "Compiling…"}, raw=True, display_id=True)

    def draw(self, last: bool = False) -> None:
        if self._history and (last or time.monotonic() >= self._due):
            steps = f"{self._history[-1]['step']:,} steps"
            html = BOX.format(
                Markup("<b>Return</b> after {}<br>{}").format(steps, return_curve(self._history))
            )
            self._output.update({"text/html": str(html), "text/plain": steps}, raw=True)
            self._due = time.monotonic() + REDRAW_SECONDS


def score_html(score: Score) -> str:
    counts, edges = np.histogram(score.returns, min(len(np.unique(score.returns)), 8))
    names = [number(float(f"{middle:.3g}")) for middle in (edges[1:] + edges[:-1]) / 2]
    spread = charts.bars(names, counts / counts.sum(), "share of episodes by return")
    return str(BOX.format(Markup("<b>Mean return</b> {}<br>{}").format(str(score), spread)))


def agent_html(agent: Agent) -> str:
    origin = agent.origin
    lines = [Markup("<b>{}</b> on {}, {:,} steps").format(origin.algo, origin.env, agent.steps)]
    lines += [Markup("{}").format(agent.verdict)] if agent.verdict else []
    if agent.score:
        lines.append(Markup("Mean return {}").format(str(agent.score)))
    lines += [Markup("<b>{}</b>: {}").format(each.kind, each.message) for each in agent.findings]
    return str(BOX.format(Markup("<br>").join([*lines, return_curve(agent.history)])))
