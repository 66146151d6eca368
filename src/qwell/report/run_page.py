"""The run report: a verdict, then the evidence for it."""

import base64
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from markupsafe import Markup

from qwell.evaluation.final import AGENT
from qwell.report import charts, maps
from qwell.report.charts import GREY, Series, colour, plot
from qwell.report.evidence import Evidence
from qwell.report.pages import number, write_page
from qwell.report.verdict import verdict
from qwell.score import Standing

MOST_BARS = 12


class Run(NamedTuple):
    name: str
    settings: dict[str, Any]
    history: list[dict[str, Any]]
    evidence: Evidence
    note: str = ""  # why something is missing


class Card(NamedTuple):
    title: str
    drawing: Markup
    caption: str


def logged(history: Sequence[dict[str, Any]], key: str, name: str, shade: int = 0) -> Series:
    rows = [row for row in history if isinstance(row.get(key), int | float)]
    return Series(name, [row["step"] for row in rows], [row[key] for row in rows], colour(shade))


def return_curve(history: Sequence[dict[str, Any]], threshold: float | None = None) -> Markup:
    series = [logged(history, "return", "in training", 1)]
    series.append(logged(history, "eval_return", "greedy"))
    if threshold is not None and history:
        ends = [history[0]["step"], history[-1]["step"]]
        series.append(Series("threshold", ends, [threshold] * 2, GREY, "dashed"))
    return plot(series)


def _curves(run: Run) -> list[Card]:
    history, goal = run.history, run.settings.get("goal")
    promised = [logged(history, "eval_value", "predicted")]
    promised.append(logged(history, "eval_discounted", "realised", 1))
    steps, everywhere, on_path = (
        [getattr(each, name) for each in run.evidence.errors]
        for name in ("step", "everywhere", "on_path")
    )
    errors = [Series("every reachable pair", steps, everywhere, colour(1))]
    errors.append(Series("along the optimal path", steps, on_path))
    last = ""
    if steps:
        last = f" At the end: {number(everywhere[-1])} and {number(on_path[-1])}."
    return [
        Card("Return", return_curve(history, run.evidence.threshold), "The mean for an episode."),
        Card(
            f"True goal: {goal}",
            plot([logged(history, "eval_goal", str(goal), 2)]),
            "In the same greedy episodes. It should rise with the return.",
        ),
        Card(
            "Predicted and realised",
            plot(promised),
            "The first state's value, and the discounted return that followed. A time limit cuts "
            "the second short, and not the first.",
        ),
        Card(
            "Error against the exact values",
            plot(errors, log=True),
            f"Root mean square, from the task's own model.{last}",
        ),
        Card(
            "Loss",
            plot([logged(history, "loss", "loss")], log=True),
            "It need not fall: the targets move as the agent learns.",
        ),
        Card("Values", plot([logged(history, "value", "value")]), "The mean of those learnt from."),
        Card(
            "Exploration, ε", plot([logged(history, "epsilon", "ε")]), "The share of random steps."
        ),
        Card(
            "Intrinsic reward",
            plot([logged(history, "intrinsic_reward", "for a step")]),
            "Novelty in the episode, times lifelong novelty. A new state earns about 30.",
        ),
        Card(
            "The bandit's choices",
            plot(
                [
                    logged(history, "member_mean", "mean"),
                    logged(history, "member_favourite", "most chosen", 1),
                ]
            ),
            "Over the last 160 episodes. Member 0 only exploits, and the last is the most curious. "
            "Half the choices are random.",
        ),
    ]


def _behaviour(evidence: Evidence) -> list[Card]:
    cards = []
    if evidence.clip:
        picture = Markup('<img alt="The agent at play" src="data:image/gif;base64,{}">')
        clip = picture.format(base64.b64encode(evidence.clip).decode())
        cards.append(Card("At play", clip, "The start of a greedy episode, with its Q-values."))
    if evidence.predicted:
        ends = [min(evidence.realised), max(evidence.realised)]
        series = [Series("predicted value", evidence.realised, evidence.predicted, style="dots")]
        series.append(Series("a perfect forecast", ends, ends, GREY, "dashed"))
        caption = "A dot for a step. Past a time limit, the agent's last value stands for the rest."
        cards.append(
            Card("Its forecasts", plot(series, "discounted return that followed"), caption)
        )
    if shares := evidence.action_shares:
        top = np.sort(np.argsort(shares)[-MOST_BARS:])
        names = [f"action {evidence.action_names[index]}" for index in top]
        drawing = charts.bars(names, [shares[index] for index in top], "share of each action")
        which = f"the {MOST_BARS} commonest actions" if len(shares) > MOST_BARS else "each action"
        cards.append(Card("Actions", drawing, f"The share of {which} in greedy play."))
    return cards


def _coverage(evidence: Evidence) -> list[Card]:
    cards = []
    if evidence.coverage:
        what, count, total = evidence.coverage
        drawing = charts.bars(["visited"], [count / max(total, 1)], "share of the table visited")
        caption = f"{count:,} of its {total:,} entries {what}. Some may be impossible to reach."
        cards.append(Card("The table", drawing, caption))
    return cards


def _rivals(evidence: Evidence) -> list[tuple[Standing, Markup]]:
    """The agent and its baselines; of the constant policies, the best three."""
    rivals = evidence.standings
    constants = [each for each in rivals if each.name.startswith("always")]
    dropped = sorted(constants, key=lambda each: -each.mean)[3:]
    shown = [each for each in rivals if each not in dropped]
    shades = [colour(0) if each.name == AGENT else GREY for each in shown]
    rows = [(each.mean, each.low, each.high) for each in shown]
    return list(zip(shown, charts.ranges(rows, shades), strict=True)) if shown else []


def _section(run: Run) -> dict[str, Any]:
    evidence = run.evidence
    final = np.array(evidence.maps[-1].values if evidence.maps else [0.0])
    costs = bool((final < 0).mean() > 0.9)
    names = evidence.action_names
    return {
        "run": run,
        "evidence": evidence,
        "verdict": verdict(evidence),
        "rivals": _rivals(evidence),
        "curves": [card for card in _curves(run) if card.drawing] + _coverage(evidence),
        "behaviour": _behaviour(evidence),
        "costs": costs,
        "maps": [
            (each.step, maps.value_map(each, -1 if costs else 1), maps.policy_map(each, names))
            for each in evidence.maps
        ],
        "settings": {
            name: value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
            for name, value in run.settings.items()
        },
    }


def write_runs(runs: Sequence[Run], path: Path) -> None:
    together = [logged(run.history, "eval_return", run.name, i) for i, run in enumerate(runs)]
    sections = [_section(run) for run in runs]
    write_page(path, "run.html", sections=sections, together=plot(together))
