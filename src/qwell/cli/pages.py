"""The commands that show and compare."""

import dataclasses
import shlex
from argparse import Namespace
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import qwell
from qwell.cli.commands import Outcome, loaded
from qwell.cli.flags import settings_in
from qwell.config import FIELDS, is_code


def run_report(arguments: Namespace) -> Outcome:
    from qwell.report.run_page import verdict

    settings = settings_in(arguments)
    report = qwell.write_report(*arguments.runs, to=arguments.to, rule=arguments.rule, **settings)
    runs, lines = [], []
    for run in report.runs:
        evidence, said = run.evidence, verdict(run.evidence)[1]
        runs.append(
            {
                "name": run.name,
                "verdict": said,
                "mean_return": evidence.score and evidence.score.mean,
                "baselines": [dataclasses.asdict(each) for each in evidence.rivals],
                "findings": [dataclasses.asdict(each) for each in evidence.findings],
                "note": run.note,
            }
        )
        lines += [f"{run.name}: {said} {run.note}".strip(), *map(str, evidence.findings)]
    lines.append(f"Wrote {report.file}.")
    return Outcome({"file": str(report.file), "runs": runs}, "\n".join(lines))


def run_watch(arguments: Namespace) -> Outcome:
    agent, settings = loaded(arguments)
    score = qwell.watch(agent, to=arguments.to, **settings)
    if score is None:
        return Outcome({"file": None}, "The window was closed.")
    lines = [f"Returns: {', '.join(f'{each:.5g}' for each in score.returns)}"]
    lines += [f"Wrote {arguments.to}."] if arguments.to else []
    return Outcome(score.as_json() | {"file": arguments.to}, "\n".join(lines))


def _source(arguments: Namespace) -> tuple[Any, dict[str, Any]]:
    settings = settings_in(arguments)
    named = settings.pop("env", None)
    return arguments.source or named, settings


def run_trace(arguments: Namespace) -> Outcome:
    env, settings = _source(arguments)
    data = qwell.trace(env, to=arguments.to, **settings)
    text = f"Wrote {len(data['steps'])} steps to {arguments.to}."
    return Outcome(data | {"file": arguments.to}, text)


def _studied(run: Callable[..., Any], arguments: Namespace) -> Outcome:
    from qwell.report.evidence import REPORT_FILE
    from qwell.storage.run_folder import unused_path

    env, settings = _source(arguments)
    folder = Path(arguments.out) if arguments.out else unused_path(f"{env or 'run'}-study")
    study = run(env, out=folder, config=arguments.config, **settings)
    data = study.as_json() | {"run": str(folder), "file": str(folder / REPORT_FILE)}
    return Outcome(data, f"{study}\n\nWrote {folder / REPORT_FILE}.")


def run_compare(arguments: Namespace) -> Outcome:
    return _studied(partial(qwell.compare, algos=arguments.algos), arguments)


def run_tune(arguments: Namespace) -> Outcome:
    from qwell.storage.run_folder import unused_path

    env, settings = _source(arguments)
    folder = Path(arguments.out) if arguments.out else unused_path(f"{env or 'run'}-tuning")
    settings |= {"confirm_seeds": arguments.confirm_seeds, "config": arguments.config}
    tuning = qwell.tune(env, arguments.trials, out=folder, **settings)
    code = [
        word for k, v in settings.items() if k in FIELDS and is_code(k, v) for word in (f"--{k}", v)
    ]
    command = shlex.join(
        ["qwell", "train", *([env] if env else []), "--config", str(tuning.file), *code]
    )
    text = f"{tuning}\n\nWrote {tuning.file}. To use it:\n  {command}"
    return Outcome(tuning.as_json() | {"run": str(folder)}, text)


def run_ablate(arguments: Namespace) -> Outcome:
    return _studied(qwell.ablate, arguments)
