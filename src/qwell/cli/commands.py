"""Each command: a call to the library, and its outcome as data and as text."""

import dataclasses
import shlex
import statistics
import time
from argparse import Namespace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import qwell
from qwell.cli.flags import settings_in
from qwell.envs.builtin import BUILT_IN
from qwell.errors import InputError
from qwell.presets import PRESETS

if TYPE_CHECKING:
    from qwell.agent import Agent

CODE = ("network", "features")
SHOWN_STATES, SHOWN_ACTIONS = 20, 10

STOPS = {
    "threshold": "the threshold was confirmed",
    "no-progress": "progress had ended",
    "budget": "the budget was spent",
    "diverged": "the values diverged",
}


class Outcome(NamedTuple):
    data: dict[str, Any]
    text: str
    status: int = 0


def _own_code_flags(agent: "Agent", arguments: Namespace) -> str:
    from qwell.envs.sources import names_code

    env = agent.origin.env or ""
    named = {"env": env} if names_code(env) else {}
    named |= {name: value for name in CODE if ":" in (value := getattr(arguments, name, "") or "")}
    return "".join(f" --{name} {shlex.quote(value)}" for name, value in named.items())


def _trained_seeds(
    agents: list["Agent"], folder: Path, started: float, arguments: Namespace
) -> Outcome:
    seeds = [agent.config.seed for agent in agents if agent.config]
    runs: list[dict[str, Any]] = [
        _trained(agent, folder / f"seed-{seed}", started, arguments).data | {"seed": seed}
        for seed, agent in zip(seeds, agents, strict=True)
    ]
    data: dict[str, Any] = {name: runs[-1][name] for name in ("env", "algo", "seconds")} | {
        "mean_return": statistics.fmean(run["mean_return"] for run in runs),
        "steps": sum(run["steps"] for run in runs),
        "findings": [each | {"seed": run["seed"]} for run in runs for each in run["findings"]],
        "run": str(folder),
        "runs": runs,
    }
    lines = [
        f"Trained {data['algo']} on {data['env']} with {len(runs)} seeds, for {data['steps']:,} "
        f"steps in all, in {data['seconds']:.1f} s."
    ]
    for seed, agent in zip(seeds, agents, strict=True):
        lines += [f"Seed {seed}: {agent.score}", *(f"  {each}" for each in agent.findings)]
    lines.append(f"Mean return over the seeds: {data['mean_return']:.5g}")
    run = shlex.quote(str(folder)) + _own_code_flags(agents[0], arguments)
    return Outcome(data, "\n".join([*lines, f"\nSaved in {folder}. Next:\n  qwell report {run}"]))


def _trained(
    agent: "Agent | list[Agent]", folder: Path, started: float, arguments: Namespace
) -> Outcome:
    if isinstance(agent, list):
        return _trained_seeds(agent, folder, started, arguments)
    assert agent.score is not None
    seconds, origin = time.perf_counter() - started, agent.origin
    data = agent.score.as_json() | {
        "steps": agent.steps,
        "findings": [dataclasses.asdict(finding) for finding in agent.findings],
        "env": origin.env,
        "algo": origin.algo,
        "stopped": agent.stop_reason,
        "chosen_step": agent.chosen_step,
        "twin": agent.on_twin,
        "seconds": round(seconds, 2),
        "run": str(folder),
    }
    lines = [
        f"Trained {origin.algo} on {origin.env} for {agent.steps:,} steps in {seconds:.1f} s, "
        f"until {STOPS[agent.stop_reason or 'budget']}."
    ]
    if agent.on_twin:
        lines.append("It trained on a compiled twin; the score is from the real environment.")
    if agent.chosen_step != agent.steps:
        lines.append(f"The agent is from step {agent.chosen_step:,}, which beat the latest.")
    lines.append(f"Mean return on fresh episodes: {agent.score}")
    lines += map(str, agent.findings)
    run = shlex.quote(str(folder)) + _own_code_flags(agent, arguments)
    lines += [f"\nSaved in {folder}. Next:", f"  qwell eval {run}", f"  qwell watch {run}"]
    if arguments.report:
        data["report"] = str(folder / "report.html")
        lines.insert(-3, f"Report: {data['report']}")
    if agent.stop_reason:
        lines.append(f"  qwell resume {run} --steps {2 * agent.steps}")
    return Outcome(data, "\n".join(lines))


def run_train(arguments: Namespace) -> Outcome:
    from qwell.storage.run_folder import unused_path

    started, settings = time.perf_counter(), settings_in(arguments)
    named = settings.pop("env", None)
    env = arguments.source or named
    folder = Path(arguments.out) if arguments.out else unused_path(env or "run")
    settings["report"] = arguments.report
    agent = qwell.train(env, out=folder, config=arguments.config, **settings)
    return _trained(agent, folder, started, arguments)


def run_resume(arguments: Namespace) -> Outcome:
    started = time.perf_counter()
    agent = qwell.resume(arguments.run, report=arguments.report, **settings_in(arguments))
    return _trained(agent, Path(arguments.run), started, arguments)


def loaded(arguments: Namespace) -> tuple["Agent", dict[str, Any]]:
    """The agent that a command names, and the settings that were not needed to load it."""
    settings = settings_in(arguments)
    return qwell.load(arguments.run, **{name: settings.pop(name, None) for name in CODE}), settings


def run_eval(arguments: Namespace) -> Outcome:
    agent, settings = loaded(arguments)
    score = qwell.evaluate(agent, record=arguments.record, **settings)
    return Outcome(score.as_json(), f"Mean return: {score}")


def run_check(arguments: Namespace) -> Outcome:
    result = qwell.check(arguments.source, **settings_in(arguments))
    return Outcome(result.as_json(), str(result), 0 if result.ok else 2)


def run_solve(arguments: Namespace) -> Outcome:
    import numpy as np

    agent = qwell.solve(arguments.source, out=arguments.out, **settings_in(arguments))
    table, actions = np.asarray(agent.parameters["weights"])[0], agent.layout.actions
    policy = actions.elements[table.argmax(-1)]
    data = {"states": len(table), "actions": actions.count, "gamma": agent.origin.gamma}
    if arguments.json:
        data |= {
            "values": table.max(-1).tolist(),
            "policy": policy.tolist(),
            "q_values": table.tolist(),
        }
    lines = [f"Solved {len(table):,} states and {actions.count} actions at γ {agent.origin.gamma}."]
    lines.append("state  best  each action's value")
    for state, row in enumerate(table[:SHOWN_STATES]):
        cells = (
            f"{value:10.5g}" if value > -np.inf else f"{'·':>10}" for value in row[:SHOWN_ACTIONS]
        )
        lines.append(f"{state:5}  {policy[state]!s:>4} {''.join(cells)}")
    if len(table) > SHOWN_STATES or actions.count > SHOWN_ACTIONS:
        lines.append("… For it all, use --json, or --out DIR and then: qwell export DIR --to q.csv")
    return Outcome(data, "\n".join(lines))


def run_fit(arguments: Namespace) -> Outcome:
    from qwell.storage.run_folder import unused_path

    if not all("=" in pair for pair in arguments.columns):
        raise InputError("--columns takes ROLE=NAME pairs, such as reward=profit.")
    options: dict[str, Any] = {"columns": dict(pair.split("=", 1) for pair in arguments.columns)}
    options |= {} if arguments.support is None else {"support": arguments.support}
    folder = Path(arguments.out) if arguments.out else unused_path(Path(arguments.data).stem)
    agent = qwell.fit(
        arguments.data, out=folder, config=arguments.config, **options, **settings_in(arguments)
    )
    data = {
        "steps": agent.steps,
        "estimate": agent.estimate and dataclasses.asdict(agent.estimate),
        "findings": [dataclasses.asdict(finding) for finding in agent.findings],
        "run": str(folder),
    }
    lines = [f"Fitted {agent.origin.algo} to {agent.steps:,} logged steps."]
    if agent.estimate:
        lines.append(f"Estimated discounted return: {agent.estimate}.")
    if agent.score:
        data |= agent.score.as_json()
        lines.append(f"Mean return on fresh episodes: {agent.score}")
    lines += map(str, agent.findings)
    lines.append(f"\nSaved in {folder}. Next:\n  qwell eval {shlex.quote(str(folder))} --env ENV")
    return Outcome(data, "\n".join(lines))


def run_export(arguments: Namespace) -> Outcome:
    qwell.export(loaded(arguments)[0], arguments.to)
    return Outcome({"file": arguments.to}, f"Wrote {arguments.to}.")


def _listing(title: str, entries: dict[str, str]) -> str:
    width = max(map(len, entries))
    return "\n".join([title, *(f"  {name:{width}}  {text}" for name, text in entries.items())])


def run_list(arguments: Namespace) -> Outcome:
    algorithms = {name: preset.summary for name, preset in PRESETS.items()}
    environments = {f"qwell/{name}-v0": summary for name, (*_, summary) in BUILT_IN.items()}
    text = [
        _listing("Algorithms (--algo)", algorithms),
        _listing("Built-in environments", environments),
    ]
    return Outcome({"algorithms": algorithms, "environments": environments}, "\n\n".join(text))
