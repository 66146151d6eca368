"""Many seeds at once, and tuning."""

import signal
import subprocess
import sys
import time
from pathlib import Path

import gymnasium
import psutil
import pytest
from probes import FORK, Fork
from test_runs import same_runs

import qwell

QUICK = "--algo q-learning --steps 2000 --no-report"
OWN_FILE = """
import gymnasium, os
from probes import Fork

class Own(Fork):
    def step(self, action):
        if os.path.exists("broken"):
            raise KeyError("the simulator broke")
        return super().step(action)
"""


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
    same_runs("many/seed-5", "alone")
    assert "seed-N" in cli("eval many").err


def test_a_users_file_reaches_the_workers_and_its_errors_come_back(cli):
    Path("own.py").write_text(OWN_FILE)
    line = f"train own.py:Own --max-episode-steps 4 --seeds 2 {QUICK}"
    assert cli(line, "--out", "run", "--json").json["steps"] == 4000
    assert cli("resume run --env own.py:Own --steps 3000 --no-report --json").json["steps"] == 6000
    assert "--env" in cli("resume run").err
    Path("broken").touch()
    ran = cli(line)
    assert (ran.status, "the simulator broke" in ran.err) == (1, True)


def test_an_id_registered_here_and_an_instance_both_work(monkeypatch):
    spec = gymnasium.envs.registration.EnvSpec("Here-v0", lambda: Fork(), max_episode_steps=4)
    monkeypatch.setitem(gymnasium.registry, spec.id, spec)
    for env in (spec.id, Fork()):
        agents = qwell.train(env, seeds=2, steps=2000, progress=False, **FORK)
        assert [(agent.config.seed, agent.score.mean) for agent in agents] == [(0, 15), (1, 15)]
        assert agents[1].act(0, [1, 1, 0]) == 0


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_stopping_the_command_saves_its_runs_and_ends_its_workers(stop):
    line = "train CartPole-v1 --seeds 2 --steps 900000000 --out run"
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


@pytest.mark.usefixtures("one_core")
def test_tune_writes_a_config_and_goes_on_from_its_folder(cli):
    Path("own.py").write_text(OWN_FILE)
    line = "tune own.py:Own --max-episode-steps 4 --algo q-learning --steps 1000"
    line += " --seeds 2 --out tuned --json"
    first = cli(line, "--trials", 3, "--confirm-seeds", 2).json
    again = cli(line, "--trials", 5, "--confirm-seeds", 2).json
    assert (sum(first["trials"].values()), sum(again["trials"].values())) == (3, 5)
    assert (again["confirmed"], again["confirmation"]["seeds"]) == (False, [10**6, 10**6 + 1])
    agent = qwell.train("own.py:Own", config=again["config"])
    assert agent.config.learning_rate == again["settings"]["learning_rate"]
    assert "steps=1000" in cli(line.replace("1000", "2000")).err


@pytest.mark.usefixtures("one_core")
def test_tune_beats_poor_defaults_on_fresh_seeds():
    given = {"algo": "monte-carlo", "steps": 2000, "env_args": {"is_slippery": False}}
    tuning = qwell.tune("FrozenLake-v1", 6, seeds=1, confirm_seeds=5, progress=False, **given)
    assert tuning.settings.keys().isdisjoint(given)
    defaults, tuned = (row.final.value for row in tuning.confirmation.rows)
    assert tuning.confirmed == tuning.confirmation.rows[1].ends_above
    assert tuned >= defaults


def test_nothing_imports_ray_unless_asked():
    script = "import qwell, sys; qwell.train('qwell/Corridor-v0', steps=500, seeds=1)"
    script += "; assert 'ray' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], check=True)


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
