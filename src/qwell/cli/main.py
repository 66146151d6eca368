"""Parses the command line, runs a command, and turns its outcome into output and an exit status."""

import argparse
import contextlib
import gc
import importlib
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import NoReturn

import msgspec

from qwell import __version__
from qwell.cli import commands, pages
from qwell.cli.flags import add_settings
from qwell.config import FIELDS
from qwell.errors import InputError, RunError

ENV_HELP = "a Gymnasium id, file.py:Name, or a reward-matrix CSV"
ENV_SETTINGS = ("env_args", "max_episode_steps")


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message[0].upper()}{message[1:]}. See `{self.prog} --help`.")


def _add_pages(command: Callable[..., Parser]) -> None:
    playing = ("env", *ENV_SETTINGS, *commands.CODE)
    watch = command("watch", "play in a window or to a file, with the Q-values", playing)
    watch.add_argument("run", metavar="RUN", help="a run folder or an agent file")
    watch.add_argument("--to", metavar="FILE", help="a .gif or .mp4 file")
    watch.add_argument("--episodes", metavar="N", default=1, help="how many; 1 by default")
    watch.add_argument("--seed", metavar="N", default=0, help="decides the episodes")

    report = command("report", "write a page about one run or several", (*playing, "goal", "seed"))
    report.add_argument("runs", metavar="RUN", nargs="+", help="a run, an agent file or a study")
    report.add_argument("--to", metavar="FILE", help="the page; else report.html")
    report.add_argument("--rule", metavar="file.py:Name", help="your own policy, to compare with")

    trace = command("trace", "step through a short run, update by update", list(FIELDS))
    trace.add_argument("--to", metavar="FILE", default="trace.html", help="else trace.html")

    compare = command("compare", "train several algorithms over many seeds", list(FIELDS))
    compare.add_argument(
        "--algos", metavar="ALGO", nargs="+", required=True, help="measured against the first"
    )
    ablate = command("ablate", "switch off an algorithm's parts in turn", list(FIELDS))
    tune = command("tune", "search settings, and confirm the best on fresh seeds", list(FIELDS))
    tune.add_argument("--trials", metavar="N", type=int, default=24, help="24 by default")
    tune.add_argument("--confirm-seeds", metavar="K", type=int, default=10, help="10 by default")
    for sub in (trace, compare, ablate, tune):
        sub.add_argument("source", metavar="ENV", nargs="?", help=ENV_HELP)
    for sub in (compare, ablate, tune):
        sub.add_argument("--out", metavar="DIR", help="the study's folder; again, to continue it")
        sub.add_argument("--config", metavar="FILE", help="settings as TOML; flags override them")


def build_parser() -> Parser:
    parser = Parser(prog="qwell", description="Value-based reinforcement learning, untuned.")
    parser.add_argument("--version", action="version", version=f"qwell {__version__}")
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)

    def command(name: str, summary: str, settings: Sequence[str] = ()) -> Parser:
        sub = subparsers.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        sub.set_defaults(command=(vars(commands) | vars(pages))[f"run_{name}"])
        sub.add_argument("--json", action="store_true", help="print one JSON object, and no more")
        add_settings(sub, settings)
        return sub

    train = command("train", "train, evaluate, and write a run folder", list(FIELDS))
    train.add_argument("source", metavar="ENV", nargs="?", help=ENV_HELP)

    changes = ("steps", "episodes", "stop_at", "checkpoint_every", "tensorboard", "workers", "ray")
    code = ("env", "env_args", "network", "features", "optimizer", "loss")
    resume = command("resume", "continue a stopped run, or extend a finished one", changes + code)
    resume.add_argument("run", metavar="RUN", help="the run's folder")

    for sub in (train, resume):
        sub.add_argument("--no-report", dest="report", action="store_false", help="write no page")

    playing = ("env", *ENV_SETTINGS, "action_bins", *commands.CODE, "goal", "workers")
    score = command("eval", "score a run or an agent file on fresh episodes", playing)
    score.add_argument("run", metavar="RUN", help="a run folder or an agent file")
    score.add_argument("--episodes", metavar="N", default=100, help="how many; 100 by default")
    score.add_argument("--seed", metavar="N", default=0, help="decides the episodes")
    score.add_argument("--record", metavar="FILE", help="log the steps, as .csv or .parquet")

    checking = (*ENV_SETTINGS, "action_bins", "seed")
    check = command("check", "say whether an environment is fit to train on", checking)
    check.add_argument("source", metavar="ENV", help=ENV_HELP)

    solve = command("solve", "compute exact values and policy", ("gamma", "env_args", "goal"))
    solve.add_argument("source", metavar="ENV", help=ENV_HELP)
    solve.add_argument("--out", metavar="DIR", help="a new folder to save the agent in")

    fit = command("fit", "learn from logged transitions, and write a run folder", list(FIELDS))
    fit.add_argument("data", metavar="DATA", help="a CSV or Parquet file, or a Minari data set")
    fit.add_argument(
        "--columns",
        metavar="ROLE=NAME",
        nargs="+",
        action="extend",
        default=[],
        help="the file's own names, such as reward=profit obs=temp,hour",
    )
    fit.add_argument(
        "--support",
        metavar="X",
        type=float,
        help="how rare a logged action may be, as a share of a uniform rate",
    )
    for sub in (train, fit):
        sub.add_argument("--out", metavar="DIR", help="the run folder; else a new one under runs/")
        sub.add_argument("--config", metavar="FILE", help="settings as TOML; flags override them")

    _add_pages(command)

    export = command("export", "write an agent as ONNX, or a table as CSV", commands.CODE)
    export.add_argument("run", metavar="RUN", help="a run folder or an agent file")
    export.add_argument("--to", metavar="FILE", required=True, help="a .onnx or .csv file")

    command("list", "show the algorithms and the built-in environments")
    return parser


@contextlib.contextmanager
def _output_diverted() -> Iterator[None]:
    """Send to standard error whatever an environment prints, from Python or from C."""
    saved = os.dup(1)
    os.dup2(2, 1)
    try:
        with contextlib.redirect_stdout(sys.stderr):
            yield
    finally:
        os.dup2(saved, 1)
        os.close(saved)


def _import_for_good() -> None:
    """The collector would spend 0.3 s, now and at exit, going over objects that never die."""
    gc.disable()
    importlib.import_module("qwell.api.training")
    gc.freeze()
    gc.enable()


def main(words: Sequence[str] | None = None) -> int:
    try:
        arguments = build_parser().parse_args(words)
        if words is None and arguments.command is not commands.run_list:
            _import_for_good()
        with _output_diverted() if arguments.json else contextlib.nullcontext():
            outcome = arguments.command(arguments)
    except (InputError, RunError, OSError, KeyboardInterrupt) as error:
        print(f"qwell: {str(error) or 'Interrupted.'}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    print(msgspec.json.encode(outcome.data).decode() if arguments.json else outcome.text)
    return outcome.status
