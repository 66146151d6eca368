"""The commands that train many runs and compare them."""

import shlex
from argparse import Namespace
from collections.abc import Callable
from functools import partial
from typing import Any

import qwell
from qwell.cli.flags import environment_and_settings
from qwell.cli.outcome import Outcome, new_folder
from qwell.config import FIELDS, flag_of, is_code


def _studied(run: Callable[..., Any], arguments: Namespace) -> Outcome:
    from qwell.report.evidence import REPORT_FILE

    env, settings = environment_and_settings(arguments)
    folder = new_folder(arguments, f"{env or 'run'}-study")
    study = run(env, out=folder, config=arguments.config, **settings)
    data = study.as_json() | {"run": str(folder), "file": str(folder / REPORT_FILE)}
    return Outcome(data, f"{study}\n\nWrote {folder / REPORT_FILE}.")


def run_compare(arguments: Namespace) -> Outcome:
    return _studied(partial(qwell.compare, algos=arguments.algos), arguments)


def run_tune(arguments: Namespace) -> Outcome:

    env, settings = environment_and_settings(arguments)
    folder = new_folder(arguments, f"{env or 'run'}-tuning")
    settings |= {"confirm_seeds": arguments.confirm_seeds, "config": arguments.config}
    tuning = qwell.tune(env, arguments.trials, out=folder, **settings)
    code = [
        word
        for k, v in settings.items()
        if k in FIELDS and is_code(k, v)
        for word in (flag_of(k), v)
    ]
    command = shlex.join(
        ["qwell", "train", *([env] if env else []), "--config", str(tuning.file), *code]
    )
    text = f"{tuning}\n\nWrote {tuning.file}. To use it:\n  {command}"
    return Outcome(tuning.as_json() | {"run": str(folder)}, text)


def run_ablate(arguments: Namespace) -> Outcome:
    return _studied(qwell.ablate, arguments)
