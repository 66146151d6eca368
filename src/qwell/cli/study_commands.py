"""The commands that train many runs and compare them."""

import shlex
from argparse import SUPPRESS, Namespace
from collections.abc import Callable
from functools import partial
from typing import Any

import qwell
from qwell.cli.command import CONFIG, OPTIONAL_ENV, Outcome, argument, command, output_folder
from qwell.cli.flags import environment_and_settings
from qwell.config import FIELDS, flag_of, is_code

study_command = partial(
    command,
    settings=FIELDS,
    steps="For each run; 100,000 by default.",
    seeds="How many; 10 by default.",
    episodes=SUPPRESS,
    stop_at=SUPPRESS,
)
OUT = argument("--out", "DIR", "the study's folder; again, to continue it")
ALGOS_HELP = "such as dqn, dqn,n_step=3 or mine.toml; measured against the first"


def _run_study(function: Callable[..., Any], arguments: Namespace) -> Outcome:
    from qwell.report.evidence import REPORT_FILE

    env, settings = environment_and_settings(arguments)
    folder = output_folder(arguments, f"{env or 'run'}-study")
    study = function(env, out=folder, config=arguments.config, **settings)
    data = study.as_json() | {"run": str(folder), "file": str(folder / REPORT_FILE)}
    return Outcome(data, f"{study}\n\nWrote {folder / REPORT_FILE}.")


@study_command(
    "train several algorithms over many seeds",
    argument("--algos", "VARIANT", ALGOS_HELP, nargs="+", required=True),
    OPTIONAL_ENV,
    OUT,
    CONFIG,
    algo="For variants that name none.",
)
def run_compare(arguments: Namespace) -> Outcome:
    return _run_study(partial(qwell.compare, algos=arguments.algos), arguments)


@study_command(
    "switch off an algorithm's parts in turn", OPTIONAL_ENV, OUT, CONFIG, algo="dqn by default."
)
def run_ablate(arguments: Namespace) -> Outcome:
    return _run_study(qwell.ablate, arguments)


@study_command(
    "search settings, and confirm the best on fresh seeds",
    argument("--trials", "N", "24 by default", type=int, default=24),
    argument("--confirm-seeds", "K", "10 by default", type=int, default=10),
    OPTIONAL_ENV,
    OUT,
    CONFIG,
    seeds="For each trial; 3 by default.",
)
def run_tune(arguments: Namespace) -> Outcome:
    env, settings = environment_and_settings(arguments)
    folder = output_folder(arguments, f"{env or 'run'}-tuning")
    options = {"confirm_seeds": arguments.confirm_seeds, "config": arguments.config}
    tuning = qwell.tune(env, arguments.trials, out=folder, **options, **settings)
    words = ["qwell", "train", *([env] if env else []), "--config", str(tuning.file)]
    for name, value in settings.items():
        if is_code(name, value):  # Qwell runs no code that only a file names
            words += [flag_of(name), value]
    text = f"{tuning}\n\nWrote {tuning.file}. To use it:\n  {shlex.join(words)}"
    return Outcome(tuning.as_json() | {"run": str(folder)}, text)
