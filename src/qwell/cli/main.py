"""Runs a command, and turns its outcome into output and an exit status."""

import contextlib
import gc
import importlib
import os
import sys
from collections.abc import Iterator, Sequence

import msgspec

from qwell.cli import showing
from qwell.cli.parser import parse
from qwell.errors import InputError, RunError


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
        arguments = parse(words)
        if words is None and arguments.command is not showing.run_list:
            _import_for_good()
        with _output_diverted() if arguments.json else contextlib.nullcontext():
            outcome = arguments.command(arguments)
    except (InputError, RunError, OSError, KeyboardInterrupt) as error:
        print(f"qwell: {str(error) or 'Interrupted.'}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    print(msgspec.json.encode(outcome.data).decode() if arguments.json else outcome.text)
    return outcome.status
