"""The commands and their arguments."""

import argparse
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NoReturn

from qwell import __version__
from qwell.cli import learning, showing, studying
from qwell.cli.flags import CODE, add_settings
from qwell.config import ENV_ARGUMENTS, FIELDS
from qwell.errors import InputError

ENV = "a Gymnasium id, file.py:Name, or a reward-matrix CSV"
RUN = "a run folder or an agent file"
MAKING = ("env_args", "max_episode_steps")
PLAYING = ("env", *MAKING, *CODE)
# Settings that mean something else in a command, or nothing.
IN_STUDIES = {"steps": "For each run; 100,000 by default.", "seeds": "How many; 10 by default."}
IN_STUDIES |= dict.fromkeys(("episodes", "stop_at"), argparse.SUPPRESS)
TRACED: tuple[str, ...] = (
    "algo",
    "steps",
    "seed",
    *MAKING,
    "gamma",
    "learning_rate",
    "batch_size",
    "hidden",
    "loss",
)
TRACED += ("double", "dueling", "replay", "replay_size", "target_network", "target_every")
TRACED += ("features", "bins", "tilings", "initial_value", "epsilon_start", "epsilon_end")
IN_TRACES = {name: argparse.SUPPRESS for name in FIELDS if name not in TRACED}
IN_TRACES |= {
    "algo": "dqn by default, its one-step kin, or q-learning.",
    "steps": "100 by default.",
}


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message[0].upper()}{message[1:]}. See `{self.prog} --help`.")


class _Commands:
    def __init__(self, parser: Parser) -> None:
        self._all = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)

    def add(
        self, run: Callable[..., Any], summary: str, settings: Iterable[str] = (), **helps: str
    ) -> Callable[..., Any]:
        """Gives the function that adds the command's other arguments."""
        name = run.__name__.removeprefix("run_")
        parser = self._all.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        parser.set_defaults(command=run, refuse=parser.error)
        parser.add_argument(
            "--json", action="store_true", help="print one JSON object, and no more"
        )
        add_settings(parser, settings, helps)
        return parser.add_argument


def _add_folder(add: Callable[..., Any], help: str) -> None:
    add("--out", metavar="DIR", help=help)
    add("--config", metavar="FILE", help="settings as TOML; flags override them")


def _add_episodes(add: Callable[..., Any], count: int) -> None:
    add("run", metavar="RUN", help=RUN)
    add("--episodes", metavar="N", default=count, help=f"how many; {count} by default")
    add("--seed", metavar="N", default=0, help="decides the episodes")


def _add_learning(commands: _Commands) -> None:
    train = commands.add(learning.run_train, "train, evaluate, and write a run folder", FIELDS)
    train("source", metavar="ENV", nargs="?", help=ENV)

    changes = ("steps", "episodes", "stop_at", "checkpoint_every", "tensorboard", "workers", "ray")
    resume = commands.add(
        learning.run_resume,
        "continue a stopped run, or extend a finished one",
        (*changes, "env", "eval_env", *ENV_ARGUMENTS, *CODE, "optimizer", "loss"),
        steps="The run's new total.",
    )
    resume("run", metavar="RUN", help="the run's folder")
    for add in (train, resume):
        add("--no-report", dest="report", action="store_false", help="write no page")

    solving = ("gamma", "env_args", "goal")
    solve = commands.add(learning.run_solve, "compute exact values and policy", solving)
    solve("source", metavar="ENV", help=ENV)
    solve("--out", metavar="DIR", help="a new folder to save the agent in")

    summary = "learn from logged transitions, and write a run folder"
    fit = commands.add(learning.run_fit, summary, FIELDS, steps="A network's updates.")
    fit("data", metavar="DATA", help="a CSV or Parquet file, or a Minari data set")
    names = "the file's own names, such as reward=profit obs=temp,hour"
    fit("--columns", metavar="ROLE=NAME", nargs="+", action="extend", default=[], help=names)
    rare = "how rare a logged action may be, as a share of a uniform rate"
    fit("--support", metavar="X", type=float, help=rare)
    for add in (train, fit):
        _add_folder(add, "the run folder; else a new one under runs/")


def _add_showing(commands: _Commands) -> None:
    summary = "say whether an environment is fit to train on"
    check = commands.add(showing.run_check, summary, (*MAKING, "action_bins", "seed"))
    check("source", metavar="ENV", help=ENV)

    summary = "score a run or an agent file on fresh episodes"
    score = commands.add(showing.run_eval, summary, (*PLAYING, "action_bins", "goal", "workers"))
    _add_episodes(score, 100)
    score("--record", metavar="FILE", help="log the steps, as .csv or .parquet")

    summary = "play in a window or to a file, with the Q-values"
    watch = commands.add(showing.run_watch, summary, PLAYING)
    _add_episodes(watch, 1)
    watch("--to", metavar="FILE", help="a .gif or .mp4 file")

    summary = "write a page about one run or several"
    report = commands.add(showing.run_report, summary, (*PLAYING, "goal", "seed"))
    report("runs", metavar="RUN", nargs="+", help="a run, an agent file or a study")
    report("--to", metavar="FILE", help="the page; else report.html")
    for add in (score, report):
        add("--rule", metavar="file.py:Name", help="your own policy, to compare with")

    summary = "step through a short run, update by update"
    trace = commands.add(showing.run_trace, summary, FIELDS, **IN_TRACES)
    trace("source", metavar="ENV", nargs="?", help=ENV)
    trace("--to", metavar="FILE", default="trace.html", help="else trace.html")

    export = commands.add(
        showing.run_export, "write an agent as ONNX, or a table or a study as CSV", CODE
    )
    export("run", metavar="RUN", help="a run folder, an agent file or a study")
    export("--to", metavar="FILE", required=True, help="a .onnx or .csv file")

    commands.add(showing.run_list, "show the algorithms and the built-in environments")


def _add_studying(commands: _Commands) -> None:
    summary = "train several algorithms over many seeds"
    compare = commands.add(
        studying.run_compare, summary, FIELDS, **IN_STUDIES, algo="For variants that name none."
    )
    variants = "such as dqn, dqn,n_step=3 or mine.toml; measured against the first"
    compare("--algos", metavar="VARIANT", nargs="+", required=True, help=variants)

    summary = "switch off an algorithm's parts in turn"
    ablate = commands.add(
        studying.run_ablate, summary, FIELDS, **IN_STUDIES, algo="dqn by default."
    )

    helps = IN_STUDIES | {"seeds": "For each trial; 3 by default."}
    summary = "search settings, and confirm the best on fresh seeds"
    tune = commands.add(studying.run_tune, summary, FIELDS, **helps)
    tune("--trials", metavar="N", type=int, default=24, help="24 by default")
    tune("--confirm-seeds", metavar="K", type=int, default=10, help="10 by default")
    for add in (compare, ablate, tune):
        add("source", metavar="ENV", nargs="?", help=ENV)
        _add_folder(add, "the study's folder; again, to continue it")


def build_parser() -> Parser:
    parser = Parser(prog="qwell", description="Value-based reinforcement learning, untuned.")
    parser.add_argument("--version", action="version", version=f"qwell {__version__}")
    commands = _Commands(parser)
    for add in (_add_learning, _add_showing, _add_studying):
        add(commands)
    return parser


def parse(words: Sequence[str] | None) -> argparse.Namespace:
    arguments, unknown = build_parser().parse_known_args(words)
    if unknown:
        arguments.refuse(f"unrecognized arguments: {' '.join(unknown)}")
    return arguments
