"""The commands that make an agent."""

import dataclasses
import shlex
import statistics
import textwrap
import time
from argparse import Namespace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import qwell
from qwell.cli.flags import CODE, environment_and_settings, settings_in
from qwell.cli.outcome import (
    SHOWN_ACTIONS,
    SHOWN_STATES,
    Outcome,
    assessment,
    new_folder,
    table_lines,
)
from qwell.errors import InputError

if TYPE_CHECKING:
    from qwell.agent import Agent

STOPS = {
    "threshold": "the threshold was confirmed",
    "no-progress": "progress had ended",
    "budget": "the budget was spent",
    "diverged": "the values diverged",
}


def _own_code_flags(agent: "Agent", arguments: Namespace, resuming: bool = False) -> str:
    from qwell.envs.sources import names_code

    named, names = {"env": agent.origin.env}, list(CODE)
    if resuming and agent.config:
        named = {"env": agent.config.env, "eval-env": agent.config.eval_env}
        names += ["loss", "optimizer"]
    named |= {name: getattr(arguments, name, None) for name in names}
    code = {name: value for name, value in named.items() if value and names_code(value)}
    return "".join(f" --{name} {shlex.quote(value)}" for name, value in code.items())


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
        "verdict": " ".join(dict.fromkeys(run["verdict"] for run in runs)),
        "run": str(folder),
        "runs": runs,
    }
    lines = [
        f"Trained {data['algo']} on {data['env']} with {len(runs)} seeds, for {data['steps']:,} "
        f"steps in all, in {data['seconds']:.1f} s."
    ]
    for seed, agent in zip(seeds, agents, strict=True):
        lines += [f"Seed {seed}:", textwrap.indent(assessment(agent).text, "  ")]
    lines.append(f"Mean return over the seeds: {data['mean_return']:.5g}")
    run = shlex.quote(str(folder)) + _own_code_flags(agents[0], arguments)
    return Outcome(data, "\n".join([*lines, f"\nSaved in {folder}. Next:\n  qwell report {run}"]))


def _trained(
    agent: "Agent | list[Agent]", folder: Path, started: float, arguments: Namespace
) -> Outcome:
    if isinstance(agent, list):
        return _trained_seeds(agent, folder, started, arguments)
    assert agent.config is not None
    seconds, origin = time.perf_counter() - started, agent.origin
    config, assessed = agent.config, assessment(agent)
    data = assessed.data | {
        "steps": agent.steps,
        "env": config.env,
        "algo": origin.algo,
        "stopped": agent.stop_reason,
        "chosen_step": agent.chosen_step,
        "twin": agent.on_twin,
        "seconds": round(seconds, 2),
        "run": str(folder),
    }
    lines = [
        f"Trained {origin.algo} on {config.env} for {agent.steps:,} steps, "
        f"until {STOPS[agent.stop_reason or 'budget']}. This command took {seconds:.1f} s."
    ]
    if agent.on_twin:
        lines.append("It trained on a compiled twin; the score is from the real environment.")
    if agent.chosen_step != agent.steps:
        lines.append(f"The agent is from step {agent.chosen_step:,}, which beat the latest.")
    if config.eval_env or config.eval_env_args:
        lines.append(f"It was stopped, chosen and scored on the held-out {origin.env}.")
    lines.append(assessed.text)
    if agent.is_table and agent.q.basis.size <= SHOWN_STATES:
        lines += ["", *table_lines(agent), ""]
    if arguments.report:
        data["report"] = str(folder / "report.html")
        lines.append(f"Report: {data['report']}")
    quoted = shlex.quote(str(folder))
    run = quoted + _own_code_flags(agent, arguments)
    lines += [f"\nSaved in {folder}. Next:", f"  qwell eval {run}", f"  qwell watch {run}"]
    if agent.stop_reason:
        code = _own_code_flags(agent, arguments, resuming=True)
        lines.append(f"  qwell resume {quoted}{code} --steps {2 * agent.steps}")
    return Outcome(data, "\n".join(lines))


def run_train(arguments: Namespace) -> Outcome:
    started, (env, settings) = time.perf_counter(), environment_and_settings(arguments)
    folder, settings["report"] = new_folder(arguments, env or "run"), arguments.report
    agent = qwell.train(env, out=folder, config=arguments.config, **settings)
    return _trained(agent, folder, started, arguments)


def run_resume(arguments: Namespace) -> Outcome:
    started = time.perf_counter()
    folder = Path(arguments.run)
    agent = qwell.resume(folder, report=arguments.report, **settings_in(arguments))
    return _trained(agent, folder, started, arguments)


def run_solve(arguments: Namespace) -> Outcome:
    agent = qwell.solve(arguments.source, out=arguments.out, **settings_in(arguments))
    table, actions = agent.q_table()[1], agent.layout.actions
    policy = actions.elements[table.argmax(-1)]
    data = {"states": len(table), "actions": actions.count, "gamma": agent.origin.gamma}
    if arguments.json:
        data |= {
            "values": table.max(-1).tolist(),
            "policy": policy.tolist(),
            "q_values": table.tolist(),
        }
    lines = [f"Solved {len(table):,} states and {actions.count} actions at γ {agent.origin.gamma}."]
    lines += table_lines(agent)
    if len(table) > SHOWN_STATES or actions.count > SHOWN_ACTIONS:
        lines.append("… For it all, use --json, or --out DIR and then: qwell export DIR --to q.csv")
    lines += [f"Saved in {arguments.out}."] if arguments.out else []
    return Outcome(data, "\n".join(lines))


def run_fit(arguments: Namespace) -> Outcome:
    if not all("=" in pair for pair in arguments.columns):
        raise InputError("--columns takes ROLE=NAME pairs, such as reward=profit.")
    options: dict[str, Any] = {"columns": dict(pair.split("=", 1) for pair in arguments.columns)}
    options |= {} if arguments.support is None else {"support": arguments.support}
    folder = new_folder(arguments, Path(arguments.data).stem)
    agent = qwell.fit(
        arguments.data, out=folder, config=arguments.config, **options, **settings_in(arguments)
    )
    assessed = assessment(agent)
    data = assessed.data | {
        "steps": agent.steps,
        "estimate": agent.estimate and dataclasses.asdict(agent.estimate),
        "run": str(folder),
    }
    lines = [f"Fitted {agent.origin.algo} to {agent.steps:,} logged steps."]
    if agent.estimate:
        lines.append(f"Estimated discounted return: {agent.estimate}.")
    lines.append(assessed.text)
    lines.append(f"\nSaved in {folder}. Next:\n  qwell eval {shlex.quote(str(folder))} --env ENV")
    return Outcome(data, "\n".join(lines))
