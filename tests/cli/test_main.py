import contextlib
import pty
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from qwell.cli.main import main


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("train CartPol-v1", "Did you mean CartPole-v1?"),
        ("train cartpole", "Did you mean CartPole-v1?"),
        ("train LunarLander-v2", "Did you mean LunarLander-v3?"),
        ("train nowhere.py:Env", "no Python file"),
        ("train no_such_module:Env-v0", "Install it"),
        ("train missing.csv", "Cannot read missing.csv"),
        ("train", "No environment"),
        ("train CartPole-v1 --gamma 1.5", "gamma='1.5' is impossible. Expected float <= 1"),
        ("train CartPole-v1 --learning-rate inf", "learning_rate='inf' is impossible"),
        ("train CartPole-v1 --steps 0", "steps='0' is impossible"),
        ("train CartPole-v1 --hidden 64 0", "hidden="),
        ("train CartPole-v1 --hidden 1000000 1000000", "GB of memory"),
        ("train CartPole-v1 --optimizer lion", "Choose from adam"),
        ("train CartPole-v1 --algo rainbo", "Did you mean rainbow?"),
        ("train CartPole-v1 --env-args colour=red", "Check env_args"),
        ("train CartPole-v1 --config none.toml", "Cannot read the settings"),
        ("train CartPole-v1 --bogus 1", "--bogus"),
        ("eval nowhere", "no agent at nowhere"),
        ("resume nowhere", "not a run folder"),
        ("fit nowhere.csv", "Cannot read nowhere.csv"),
    ],
)
def test_bad_input_gets_one_message_and_leaves_nothing(cli, line, cause):
    ran = cli(line)
    assert (ran.status, ran.out, ran.err.count("\n")) == (2, "", 1)
    assert cause in ran.err
    assert not list(Path().iterdir())


def test_a_missing_extra_is_named(cli, monkeypatch):
    for name in [name for name in sys.modules if name.startswith("gymnasium.envs.box2d")]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "Box2D", None)
    ran = cli("train LunarLander-v3")
    assert (ran.status, 'pip install ".[box2d]"' in ran.err) == (2, True)


def test_help_does_not_import_jax():
    command = [sys.executable, "-X", "importtime", "-m", "qwell", "train", "--help"]
    ran = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--batch-size" in ran.stdout
    assert " jax" not in ran.stderr


def test_a_terminal_gets_a_progress_bar(monkeypatch):
    for name, value in {"TERM": "xterm", "COLUMNS": "120", "TTY_INTERACTIVE": "1"}.items():
        monkeypatch.setenv(name, value)
    ours, theirs = pty.openpty()
    shown = bytearray()

    def read():
        # Linux raises an error once the other end has closed.
        with open(ours, "rb", 0) as screen, contextlib.suppress(OSError):
            while part := screen.read(4096):
                shown.extend(part)

    reader = threading.Thread(target=read)
    reader.start()
    with open(theirs, "w", encoding="utf-8") as terminal, contextlib.redirect_stderr(terminal):
        status = main(["train", "CartPole-v1", "--steps", "20000", "--no-report"])
    reader.join()
    assert status == 0
    for part in ("steps", "return", "ε", "/s", "left"):
        assert part in shown.decode()
