"""Run folders, checkpoints and agent files: nothing is lost, and nothing loads wrong."""

import json
import resource
import shutil
import signal
import subprocess
import sys
import time
import tomllib
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from probes import FORK, Fork, stored, training_of
from qwell.loops.checkpoint import load_checkpoint

import qwell
from qwell.storage.run_folder import CHECKPOINT_FILE, RunFolder

SAMPLES = Path(__file__).parent / "formats"


class Crash(Exception):
    pass


def crashed(env, at, out="run", **settings):
    def crash(progress):
        if progress.step >= at:
            raise Crash

    with pytest.raises(Crash):
        qwell.train(env, out=out, callback=crash, **settings)


def same_runs(one, other):
    first, second = (qwell.load(run).parameters for run in (one, other))
    assert all(np.array_equal(first[name], second[name]) for name in first)
    assert Path(one, "metrics.jsonl").read_text() == Path(other, "metrics.jsonl").read_text()


@pytest.mark.parametrize(
    ("env", "at", "settings"),
    [
        ("CartPole-v1", 14_000, {}),
        ("CartPole-v1", 2000, {}),  # before any checkpoint
        (
            "CartPole-v1",
            9000,
            {"algo": "rainbow", "steps": 12_000, "replay_size": 3000, "batch_size": 32},
        ),
        ("CartPole-v1", 9000, {"algo": "pqn", "steps": 20_000}),
        ("FrozenLake-v1", 150_000, {}),
        ("FrozenLake-v1", 20_000, {"algo": "sarsa", "trace_decay": 0.5, "episodes": 4000}),
    ],
)
def test_a_compiled_run_resumes_bit_for_bit(env, at, settings):
    whole = qwell.train(env, out="whole", **settings)
    crashed(env, at, checkpoint_every=5000, **settings)
    resumed = qwell.resume("run")
    same_runs("whole", "run")
    assert resumed.score.returns.tolist() == whole.score.returns.tolist()


def test_with_a_python_environment_all_but_the_open_episodes_continue():
    settings = {"algo": "dqn", "steps": 10_000, "evaluate_every": 0, **FORK}
    qwell.train(Fork, out="whole", **settings)
    crashed(Fork, 4400, checkpoint_every=4000, **settings)
    load_checkpoint(training := training_of(Fork, **settings), Path("run", CHECKPOINT_FILE))
    assert len(stored(training).reward) == 4000 // 20
    assert stored(training).ended[-1]
    assert int(training.state.optimizer.count) == (4000 - 1000) // 8
    resumed = qwell.resume("run", env=Fork).history
    whole = [json.loads(line) for line in Path("whole/metrics.jsonl").read_text().splitlines()]
    for name in ("step", "epsilon", "updates", "learning_rate"):
        assert [row.get(name) for row in resumed] == [row.get(name) for row in whole]


def test_a_finished_run_is_extended_but_not_shortened_or_changed(cli):
    cli("train CartPole-v1 --steps 4000 --out run")
    assert cli("resume run --json").json["steps"] == 4000
    assert cli("resume run --steps 6000 --json").json["steps"] == qwell.load("run").steps == 6000
    assert "already had 6,000" in cli("resume run --steps 5000").err
    config = Path("run/config.toml")
    config.write_text(config.read_text().replace("gamma = 0.99", "gamma = 0.5"))
    assert "gamma=0.5, but the checkpoint" in cli("resume run").err


def start(line):
    command = [sys.executable, "-m", "qwell", *line.split()]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def wait_for(path):
    deadline = time.monotonic() + 120
    while not (path.exists() and path.stat().st_size):
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_leaves_a_run_that_ends_as_one_left_alone(stop):
    killed = stop == signal.SIGKILL
    process = start(
        "train CartPole-v1 --steps 150000 --out run" + killed * " --checkpoint-every 2000"
    )
    wait_for(Path("run", CHECKPOINT_FILE if killed else "metrics.jsonl"))
    process.send_signal(stop)
    _, errors = process.communicate()
    if not killed:
        assert (process.returncode, "qwell resume run" in errors) == (1, True)
        assert 0 < qwell.load("run").steps < 150_000
    qwell.resume("run")
    qwell.train("CartPole-v1", steps=150_000, out="whole")
    same_runs("whole", "run")


def test_a_full_disk_leaves_the_last_checkpoint_whole():
    crashed("CartPole-v1", 6000, steps=50_000, checkpoint_every=4000)
    before = Path("run", CHECKPOINT_FILE).read_bytes()
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    try:
        with pytest.raises(OSError, match="Cannot write"):
            qwell.resume(
                "run",
                callback=lambda _: resource.setrlimit(
                    resource.RLIMIT_FSIZE, (len(before) + 10_000, limits[1])
                ),
            )
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [path.read_bytes() for path in Path("run/checkpoint").iterdir()] == [before]
    assert qwell.resume("run").steps == 50_000


@pytest.mark.parametrize(
    ("file", "command"), [(CHECKPOINT_FILE, "resume"), ("agent.safetensors", "eval")]
)
def test_a_cut_or_altered_file_is_named(cli, file, command):
    cli("train CartPole-v1 --steps 2000 --out run")
    path, rng = Path("run", file), np.random.default_rng(0)
    whole = path.read_bytes()
    header = len(whole[8 : 8 + int.from_bytes(whole[:8], "little")].rstrip())
    places = [*rng.integers(len(whole), size=6), *rng.integers(header, size=20)]
    flipped = (whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :] for at in places)
    for damaged in (b"", whole[:100], whole[:-1], *flipped):
        path.write_bytes(damaged)
        ran = cli(f"{command} run")
        assert (ran.status, str(path) in ran.err) == (2, True), ran.err


def test_a_run_folder_takes_one_writer(cli):
    cli("train CartPole-v1 --steps 2000 --out run")
    with RunFolder(Path("run")):
        assert "Another process" in start("resume run").communicate()[1]


def test_a_replay_that_cannot_fit_is_refused_with_its_size():
    with pytest.raises(qwell.InputError, match=r"needs 47,000\.0 GB"):
        qwell.train("CartPole-v1", replay_size=10**12, out="run")
    assert not Path("run").exists()


def test_a_loaded_agent_carries_its_own_scaling():
    agent = qwell.train("MountainCar-v0", steps=4000)
    agent.save("elsewhere/agent.safetensors")
    loaded = qwell.load("elsewhere/agent.safetensors")
    assert (loaded.q_values([-0.5, 0.01]) == agent.q_values([-0.5, 0.01])).all()
    assert loaded.parameters["spread"][1] < 0.1


def test_a_run_never_gets_code_imported_without_the_users_say(cli):
    Path("theirs.py").write_text(
        "from probes import Fork\nimport equinox as eqx\nopen('imported', 'w').close()\n"
        "net = lambda i, o, key: eqx.nn.Linear(i, o, key=key)\n"
    )
    start("train theirs.py:Fork --steps 200 --max-episode-steps 4 --out env").communicate()
    start("train CartPole-v1 --network theirs.py:net --steps 200 --out net").communicate()
    Path("imported").unlink()
    for run, flag in (("env", "--env"), ("net", "--network")):
        for line in (f"eval {run}", f"resume {run}", f"train --config {run}/config.toml"):
            ran = cli(line)
            assert (ran.status, flag in ran.err) == (2, True), ran.err
    assert not Path("imported").exists()
    assert cli("eval env --env theirs.py:Fork --json").json["mean_length"] <= 4
    assert cli("resume net --network theirs.py:net --steps 400 --json").json["steps"] == 400


def test_tensorboard_gets_the_metrics():
    qwell.train("CartPole-v1", steps=4000, out="run", tensorboard=True)
    [events] = Path("run/tensorboard").iterdir()
    assert events.read_bytes().count(b"loss") > 10


@pytest.mark.parametrize(
    "sample", sorted(SAMPLES.glob("v*/*/expected.json")), ids=lambda path: path.parent.name
)
def test_what_a_release_saved_still_opens(sample):
    expected = json.loads(sample.read_text())
    agent = qwell.load(shutil.copytree(sample.parent, "run"))
    assert agent.q_values(expected["observation"]) == pytest.approx(expected["q_values"], rel=1e-4)
    if Path("run", CHECKPOINT_FILE).exists():
        assert qwell.resume("run", steps=agent.steps).q_values(
            expected["observation"]
        ) == pytest.approx(expected["q_values"], rel=1e-4)
        assert qwell.resume("run", steps=2 * agent.steps).steps == 2 * agent.steps


@pytest.mark.parametrize(
    "file", ["agent.safetensors", CHECKPOINT_FILE, "config.toml", "metrics.jsonl"]
)
def test_a_newer_format_is_refused_by_name(cli, file):
    path = Path(shutil.copytree(SAMPLES / "v1" / "network", "run"), file)
    if path.suffix == ".safetensors":
        with safetensors.safe_open(path, "numpy") as opened:
            metadata = opened.metadata() | {"format_version": "99"}
        safetensors.numpy.save_file(safetensors.numpy.load(path.read_bytes()), path, metadata)
    else:
        path.write_text(
            path.read_text()
            .replace("version = 1", "version = 99")
            .replace('version":1', 'version":99')
        )
    ran = cli("eval run" if file == "agent.safetensors" else "resume run")
    assert (ran.status, f"{path} has format version 99" in ran.err) == (2, True)


def test_the_config_file_repeats_the_run(cli):
    cli(
        "train FrozenLake-v1 --algo dqn --steps 3000 --hidden 8,8 "
        "--env-args is_slippery=false desc=null --out run"
    )
    assert tomllib.loads(Path("run/config.toml").read_text())["hidden"] == [8, 8]
    cli("train --config run/config.toml --out again")
    same_runs("run", "again")
    assert qwell.load("again").origin.env_args == {"is_slippery": False, "desc": None}
