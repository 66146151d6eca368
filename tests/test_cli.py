import contextlib
import io
import json
import os
import pty
import subprocess
import sys
from pathlib import Path

import pytest

from qwell.cli.main import main
from qwell.presets import PRESETS


def test_train_writes_a_run_folder_that_eval_scores(cli):
    trained = cli("train CartPole-v1 --json")
    assert trained.err == ""
    assert (trained.json["twin"], trained.json["findings"]) == (True, [])
    folder = Path(trained.json["run"])
    assert folder.parent == Path("runs")
    rows = [json.loads(line) for line in (folder / "metrics.jsonl").read_text().splitlines()]
    assert (rows[-1]["step"], rows[-1]["loss"] > 0) == (trained.json["steps"], True)
    for name in (folder, folder / "agent.safetensors"):
        scored = cli("eval --episodes 7 --json", name).json
        assert (scored["episodes"], scored["mean_return"] >= 475) == (7, True)


def test_the_summary_gives_the_score_the_twin_and_what_to_run_next(cli):
    first, second = (cli("train CartPole-v1 --steps 2000").out for _ in range(2))
    for part in ("95% interval", "compiled twin", "qwell eval runs/CartPole-v1-1"):
        assert part in first
    assert "runs/CartPole-v1-2" in second


def test_flags_override_a_config_file(cli):
    Path("my.toml").write_text('algo = "dqn"\nsteps = 1000\ngamma = 0.5\nbatch-size = 8\n')
    assert (
        cli("train CartPole-v1 --config my.toml --steps 2000 --no-twin --out r --json").json[
            "steps"
        ]
        == 2000
    )
    for line in ("gamma = 0.5", "batch_size = 8", "twin = false"):
        assert line in Path("r/config.toml").read_text()


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("train CartPol-v1", "Did you mean CartPole-v1?"),
        ("train cartpole", "Did you mean CartPole-v1?"),
        ("train LunarLander-v2", "Did you mean LunarLander-v3?"),
        ("train Pendulum-v1", "--action-bins"),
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


def test_an_existing_folder_is_never_overwritten(cli):
    Path("run").mkdir()
    Path("run/notes.txt").write_text("mine")
    assert cli("train CartPole-v1 --out run").status == 2
    assert [path.name for path in Path("run").iterdir()] == ["notes.txt"]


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


def test_list_names_every_preset_and_built_in_environment(cli):
    listed = cli("list --json").json
    assert (list(listed["algorithms"]), len(listed["environments"])) == (list(PRESETS), 7)


def test_help_does_not_import_jax():
    command = [sys.executable, "-X", "importtime", "-m", "qwell", "train", "--help"]
    ran = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--batch-size" in ran.stdout
    assert " jax" not in ran.stderr


def test_a_terminal_gets_a_progress_bar():
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "qwell", "train", "CartPole-v1", "--steps", "20000"]
    variables = os.environ | {"TERM": "xterm", "COLUMNS": "120", "TTY_INTERACTIVE": "1"}
    process = subprocess.Popen(command, stderr=theirs, stdout=subprocess.DEVNULL, env=variables)
    os.close(theirs)
    shown = b""
    with open(ours, "rb", 0) as terminal, pytest.raises(OSError):  # noqa: PT011, PT012
        while part := terminal.read(4096):
            shown += part
        raise OSError  # as Linux does by itself, once the other end has closed
    assert process.wait() == 0
    for part in ("steps", "return", "ε", "/s", "left"):
        assert part in shown.decode()
