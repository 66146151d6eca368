"""Standard output, which may be shared with C code, closed early, or short of characters."""

import codecs
import contextlib
import errno
import io
import os
import sys
import unicodedata
from collections.abc import Iterator
from typing import TextIO

SPELLINGS = {
    "−": "-",
    "–": "-",
    "—": "-",
    "·": ".",
    "×": "x",
    "±": "+/-",
    "≤": "<=",
    "≥": ">=",
    "→": "->",
    "…": "...",
}
GREEK = "GREEK SMALL LETTER "


def _in_ascii(character: str) -> str:
    name = unicodedata.name(character, "")
    if name.startswith(GREEK):
        return name.removeprefix(GREEK).lower().replace("lamda", "lambda")
    return SPELLINGS.get(character) or character.encode("ascii", "backslashreplace").decode()


def _spell_out(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeEncodeError)
    return "".join(map(_in_ascii, error.object[error.start : error.end])), error.end


def spell_out_missing_characters() -> None:
    """Redirected output on Windows is in a code page such as cp1252, which has no ε."""
    codecs.register_error("qwell.spell_out", _spell_out)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="qwell.spell_out")


@contextlib.contextmanager
def stdout_reserved(until_exit: bool) -> Iterator[TextIO]:
    """Yield the only stream to standard output, and send all other output to standard error.

    C's buffers and exit handlers write as the process ends, hence `until_exit`.
    """
    sys.stdout.flush()
    with open(os.dup(1), "w", encoding="ascii") as reserved:
        os.dup2(2, 1)
        try:
            with contextlib.redirect_stdout(sys.stderr):
                yield reserved
        finally:
            if not until_exit:
                os.dup2(reserved.fileno(), 1)


def deliver(text: str, stream: TextIO) -> None:
    """Write and flush. A reader that has left, as `head` does, is no error."""
    try:
        stream.write(text)
        stream.flush()
    except OSError as error:
        with open(os.devnull, "wb") as nowhere:  # or closing the stream would fail again
            os.dup2(nowhere.fileno(), stream.fileno())
        if error.errno not in (errno.EPIPE, errno.EINVAL):  # the second is Windows's
            raise
