import contextlib
import io
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from qwell.cli.main import main


def test_json_output_is_not_mixed_with_what_an_environment_prints(cli):
    Path("loud.py").write_text(
        "import os\nfrom probes import Fork\nprint('hello')\nos.write(1, b'from C')\n"
    )
    ran = cli("train loud.py:Fork --steps 200 --max-episode-steps 4 --json")
    assert ran.json["steps"] == 200
    assert "from C" in ran.err


def own_process(line, **options):
    """Buffered and in cp1252, as redirected output is on Windows."""
    variables = os.environ | {"PYTHONUNBUFFERED": "", "PYTHONIOENCODING": "cp1252"}
    command = [sys.executable, "-m", "qwell", *line.split()]
    return subprocess.run(command, env=variables, stderr=subprocess.PIPE, **options)


def test_json_output_is_not_followed_by_what_is_printed_at_exit():
    Path("late.py").write_text(
        "import atexit, ctypes\nfrom probes import Fork as Gabelδ\n"
        "ctypes.CDLL(None).printf(b'from printf')\natexit.register(print, 'at exit')\n",
        encoding="utf-8",
    )
    ran = own_process("check late.py:Gabelδ --max-episode-steps 4 --json", stdout=subprocess.PIPE)
    assert "Gabelδ" in str(json.loads(ran.stdout.decode("ascii")))
    assert (b"from printf" in ran.stderr, b"at exit" in ran.stderr) == (True, True)


@pytest.mark.parametrize("line", ["list", "list --json", "--help"])
def test_a_closed_pipe_is_no_error(line):
    reader, writer = os.pipe()
    os.close(reader)
    ran = own_process(line, stdout=writer)
    os.close(writer)
    assert (ran.returncode, ran.stderr) == (0, b"")


@pytest.mark.parametrize(
    ("line", "spelt"),
    [("list", "lambda-returns"), ("train --help", "epsilon"), ("solve qwell/Rooms-v0", "state")],
)
def test_characters_that_the_output_lacks_are_spelt_out(line, spelt, monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "cp1252"))
    with contextlib.suppress(SystemExit):
        assert main(line.split()) == 0
    shown = sys.stdout.buffer.getvalue().decode("cp1252")
    assert (spelt in shown, "\\u" in shown) == (True, False)
