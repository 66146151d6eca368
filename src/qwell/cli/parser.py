"""The parser of the whole command line, built from the commands' declarations."""

import argparse
from collections.abc import Sequence
from typing import NoReturn

from qwell import __version__
from qwell.cli import inspection_commands, study_commands, training_commands
from qwell.cli.command import Command
from qwell.cli.flags import add_settings
from qwell.errors import InputError

COMMANDS = {
    name.removeprefix("run_"): value
    for module in (training_commands, inspection_commands, study_commands)
    for name, value in vars(module).items()
    if isinstance(value, Command)
}


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message[0].upper()}{message[1:]}. See `{self.prog} --help`.")


def build_parser() -> Parser:
    root = Parser(prog="qwell", description="Value-based reinforcement learning, untuned.")
    root.add_argument("--version", action="version", version=f"qwell {__version__}")
    parsers = root.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, (run, summary, arguments, settings, helps) in COMMANDS.items():
        parser = parsers.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        parser.set_defaults(command=run, refuse=parser.error)
        parser.add_argument(
            "--json", action="store_true", help="print one JSON object, and no more"
        )
        add_settings(parser, settings, helps)
        for add_argument in arguments:
            add_argument(parser)
    return root


def parse(words: Sequence[str] | None) -> argparse.Namespace:
    arguments, unknown = build_parser().parse_known_args(words)
    if unknown:  # argparse would point to the general help, and not to the command's
        arguments.refuse(f"unrecognized arguments: {' '.join(unknown)}")
    return arguments
