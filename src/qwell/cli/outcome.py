"""What a command has to say, as data and as text."""

import dataclasses
from argparse import Namespace
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from qwell.findings import Finding

if TYPE_CHECKING:
    from qwell.agent import Agent

SHOWN_STATES, SHOWN_ACTIONS = 20, 10


class Outcome(NamedTuple):
    data: dict[str, Any]
    text: str
    status: int = 0


def findings_of(findings: Iterable[Finding]) -> list[dict[str, str]]:
    return [dataclasses.asdict(finding) for finding in findings]


def assessment(agent: "Agent") -> Outcome:
    """The verdict, the score beside the best simple policy's, and the findings."""
    best = max(agent.baselines, key=lambda each: each.mean, default=None)
    data = (agent.score.as_json() if agent.score else {}) | {
        "verdict": agent.verdict,
        "best_baseline": best and dataclasses.asdict(best),
        "baselines": [dataclasses.asdict(each) for each in agent.baselines],
        "findings": findings_of(agent.findings),
    }
    lines = [str(agent.verdict)]
    lines += [f"Mean return: {agent.score}"] if agent.score else []
    lines += [f"The best simple policy, {best.label}: {best}"] if best else []
    return Outcome(data, "\n".join([*lines, *map(str, agent.findings)]))


def new_folder(arguments: Namespace, name: str) -> Path:
    from qwell.storage.run_folder import unused_path

    return Path(arguments.out) if arguments.out else unused_path(name)


def table_lines(agent: "Agent") -> list[str]:
    """The corner of a Q-table. A dot is an illegal action."""
    states, table = (each[:SHOWN_STATES] for each in agent.q_table())
    actions = agent.layout.actions
    names = [str(actions.element(index)) for index in range(min(actions.count, SHOWN_ACTIONS))]
    rows = [["state", "best", *(f"Q(s, {name})" for name in names)]]
    for state, row in zip(states, table, strict=True):
        cells = [f"{value:.5g}" if value > float("-inf") else "·" for value in row[:SHOWN_ACTIONS]]
        best = "any" if row.min() == row.max() else str(actions.element(int(row.argmax())))
        rows.append([",".join(f"{value:.4g}" for value in state), best, *cells])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.rjust, cells, widths)) for cells in rows]
