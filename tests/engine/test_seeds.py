import signal
import subprocess
import sys
import time
from pathlib import Path

import jax
import numpy as np
import psutil
import pytest

import qwell
from qwell.engine.seeds import Experiment


def test_each_seed_is_the_run_that_it_would_be_alone(cli):
    before = set(psutil.Process().children())
    result = cli(
        "train CartPole-v1 --steps 3000 --seed 4 --seeds 3 --out many --no-report --json"
    ).json
    assert set(psutil.Process().children()) <= before
    assert ([run["seed"] for run in result["runs"]], result["steps"]) == ([4, 5, 6], 9000)
    assert result["mean_return"] == pytest.approx(
        sum(run["mean_return"] for run in result["runs"]) / 3
    )
    qwell.train("CartPole-v1", steps=3000, seed=5, out="alone", report=False)
    among, alone = (qwell.load(run).parameters for run in ("many/seed-5", "alone"))
    assert jax.tree.all(jax.tree.map(np.array_equal, among, alone))
    assert Path("many/seed-5/metrics.jsonl").read_text() == Path("alone/metrics.jsonl").read_text()
    assert "seed-N" in cli("eval many").err


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_stopping_the_command_saves_its_runs_and_ends_its_workers(stop):
    line = "train CartPole-v1 --seeds 2 --steps 900000000 --no-report --out run"
    # A background job is started with Ctrl-C ignored, and its children would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with subprocess.Popen([sys.executable, "-m", "qwell", *line.split()]) as process:
        metrics, deadline = Path("run/seed-0/metrics.jsonl"), time.monotonic() + 120
        while not (metrics.exists() and metrics.stat().st_size) and time.monotonic() < deadline:
            time.sleep(0.1)
        workers = psutil.Process(process.pid).children()
        process.send_signal(stop)
    alive = psutil.wait_procs(workers, timeout=0 if stop == signal.SIGINT else 10)[1]
    assert all(each.status() == psutil.STATUS_ZOMBIE for each in alive)
    assert Path("run/seed-0/checkpoint/state.safetensors").exists() or not workers


def test_nothing_imports_ray_unless_asked():
    script = "import qwell, sys; qwell.train('qwell/Corridor-v0', steps=500, seeds=1)"
    script += "; assert 'ray' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.usefixtures("one_core")
def test_a_resume_imports_nothing_that_a_file_names_and_deletes_no_finished_run(cli):
    assert (
        cli(
            "train qwell/Corridor-v0 --algo lspi --steps 200 --seeds 2 --out run --no-report"
        ).status
        == 0
    )
    Path("theirs.py").write_text("open('imported', 'w')\nE = 1")
    settings = Path("run/seeds.toml")
    settings.write_text(settings.read_text().replace("qwell/Corridor-v0", "theirs.py:E"))
    before = Path("run/seed-0/agent.safetensors").stat().st_mtime_ns
    assert "nothing to continue" in cli("resume run --env qwell/Corridor-v0").err
    assert Path("run/seed-0/agent.safetensors").stat().st_mtime_ns == before
    assert not Path("imported").exists()


def test_an_experiment_takes_out_the_settings_that_no_single_run_has():
    given = {"env": "Task-v0", "seed": 4, "seeds": 2, "ray": "local", "gamma": 0.5}
    assert Experiment.of(None, given, 9) == ("Task-v0", {"gamma": 0.5}, range(4, 6), "local")
    assert Experiment.of("Other-v0", {}, 3) == ("Other-v0", {}, range(3), None)
