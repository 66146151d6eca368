"""The errors that Qwell raises on purpose."""

import difflib
import importlib
from collections.abc import Iterable
from types import ModuleType


class InputError(ValueError):
    """Bad input. The message names the cause and the remedy; the command line exits with 2."""


class RunError(RuntimeError):
    """A run failed for a reason that its message explains; the command line exits with 1."""


def suggestion(name: str, known: Iterable[str], otherwise: str = "") -> str:
    """' Did you mean …?' for the known name nearest to a misspelt one, or else other advice."""
    by_lower = {candidate.lower(): candidate for candidate in sorted(known)}
    nearest = difflib.get_close_matches(name.lower(), by_lower, n=1)
    return f" Did you mean {by_lower[nearest[0]]}?" if nearest else otherwise and f" {otherwise}"


def missing_extra(purpose: str, extra: str) -> InputError:
    return InputError(
        f"{purpose} needs the '{extra}' extra. In Qwell's folder, run: pip install \".[{extra}]\""
    )


def import_extra(module: str, extra: str, purpose: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise missing_extra(purpose, extra) from error
