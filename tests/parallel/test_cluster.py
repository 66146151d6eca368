"""Against real Ray: a head and a second node, both on loopback and private to these tests."""

import contextlib
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import gymnasium
import pytest
import several_parts

import qwell
from qwell.parallel import cluster

# Beside the user's file, and no part of any worker's path.
HELPER = "SCALE = 2.0\n"
OWN_FILE = """
import os, pathlib
import own_helper
from gymnasium.envs.classic_control import CartPoleEnv

class Pole(CartPoleEnv):
    def __init__(self, notes=None):
        super().__init__()
        if notes:
            pathlib.Path(notes, str(os.getpid())).touch()

    def step(self, action):
        seen, reward, *rest = super().step(action)
        return seen, own_helper.SCALE * reward, *rest
"""

pytestmark = pytest.mark.xdist_group("ray")


@pytest.fixture(scope="module")
def address():
    with cluster.privately():
        from ray.cluster_utils import Cluster

        nodes = Cluster()
        try:
            for _ in range(2):
                nodes.add_node(num_cpus=1, object_store_memory=10**8, **cluster.PRIVATE_NODE)
            yield nodes.address
        finally:
            nodes.shutdown()


@pytest.fixture
def own(tmp_path):
    folder = tmp_path / "project"
    folder.mkdir()
    (folder / "own_helper.py").write_text(HELPER)
    (folder / "own.py").write_text(OWN_FILE)
    yield f"{folder}/own.py:Pole"
    sys.modules.pop("own_helper", None)


@pytest.mark.usefixtures("one_core")
def test_a_comparison_on_a_cluster_equals_one_without(address, own):
    settings = {"steps": 2000, "max_episode_steps": 50, "progress": False, "seeds": 2}
    remote = qwell.compare(own, ["dqn", "sarsa"], ray=address, out="remote", **settings)
    assert remote.runs == qwell.compare(own, ["dqn", "sarsa"], **settings).runs
    assert qwell.load("remote/dqn/seed-1").origin.env == own


def test_actors_solve_cartpole_though_one_is_killed(address, own, tmp_path, capfd):
    (notes := tmp_path / "notes").mkdir()
    steps = []

    def kill_an_actor(progress):
        steps.append(progress.step)
        if len(steps) == 2:
            actors = {int(note.name) for note in notes.iterdir()} - {os.getpid()}
            assert len(actors) == 2
            os.kill(actors.pop(), signal.SIGKILL)

    agent = qwell.train(
        own, env_args={"notes": str(notes)}, max_episode_steps=200, stop_at=390,
        actors=2, ray=address, callback=kill_an_actor,
    )  # fmt: skip
    assert (agent.stop_reason, agent.config.epsilon_schedule) == ("threshold", "ladder")
    assert len(list(notes.iterdir())) == 4
    assert "An actor died" in capfd.readouterr().err


def test_actors_play_factored_actions(address):
    settings = {"factored": True, "steps": 6000, "train_every": 10, "batch_size": 64}
    assert (
        qwell.train(f"{several_parts.__file__}:Dials", actors=2, ray=address, **settings).score.mean
        > 5
    )


def test_a_killed_learner_resumes_from_its_checkpoint(address):
    line = "train CartPole-v1 --algo agent57 --hidden 8 8 --memory-size 8 --actors 1 --batch-size 4"
    line += f" --ray {address} --steps 900000 --no-report --checkpoint-every 3000 --out run"
    with subprocess.Popen([sys.executable, "-m", "qwell", *line.split()]) as process:
        while process.poll() is None and not Path("run/agent.safetensors").exists():
            time.sleep(0.1)
        process.kill()
    saved, steps = qwell.load("run").steps, []
    agent = qwell.resume(
        "run",
        ray=address,
        steps=saved + 1600,
        report=False,
        callback=lambda now: steps.append(now.step),
    )
    assert saved < steps[0] <= agent.steps == saved + 1600
    assert "intrinsic_reward" in agent.history[-1]


def test_a_private_ray_keeps_to_loopback_and_leaves_nothing_behind():
    script = """
import psutil, qwell
seen = set()
def look(progress):
    seen.update(psutil.Process().children(recursive=True))
    assert not any("dashboard.py" in " ".join(each.cmdline()) for each in seen)
    sockets = [each for process in [psutil.Process(), *seen] for each in process.net_connections()]
    hosts = {each.laddr.ip.removeprefix("::ffff:") for each in sockets if each.status == "LISTEN"}
    assert hosts and hosts <= {"127.0.0.1", "::1"}, hosts
    return True
qwell.train("CartPole-v1", actors=1, callback=look)
assert seen and not [each for each in seen if each.is_running() and each.status() != "zombie"]
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("listening", [False, True])
def test_an_address_with_no_cluster_is_refused(listening, cli, monkeypatch):
    monkeypatch.setattr(cluster, "ANSWER_SECONDS", 1)
    with contextlib.closing(socket.socket()) as silent:
        silent.bind(("127.0.0.1", 0))
        if listening:
            silent.listen()
        ran = cli(
            f"train CartPole-v1 --seeds 2 --out run --ray 127.0.0.1:{silent.getsockname()[1]}"
        )
    assert (ran.status, "No Ray cluster answers" in ran.err, Path("run").exists()) == (
        2,
        True,
        False,
    )


def test_a_file_cannot_name_a_cluster_and_an_instance_cannot_go_to_one():
    Path("theirs.toml").write_text('ray = "127.0.0.1:1"')
    with pytest.raises(qwell.InputError, match="name it yourself"):
        qwell.train("CartPole-v1", config="theirs.toml")
    with pytest.raises(qwell.InputError, match="never copied"):
        qwell.train(gymnasium.make("CartPole-v1"), actors=2)


def test_a_private_ray_on_a_tpu_machine_asks_no_metadata_address(monkeypatch):
    """Nothing is started: Ray only works out the node's resources, as `ray.init` would."""
    from ray._private.accelerators import tpu
    from ray._private.resource_and_label_spec import ResourceAndLabelSpec

    asked = []
    monkeypatch.setattr(tpu, "_get_tpu_metadata", lambda key: asked.append(key))
    monkeypatch.setattr(tpu.TPUAcceleratorManager, "get_current_node_num_accelerators", lambda: 4)

    def resolve(resources):
        ResourceAndLabelSpec(num_gpus=0, resources=resources).resolve(True, "127.0.0.1")

    monkeypatch.setattr("ray.init", lambda address, **options: resolve(options.get("resources")))
    with cluster.connected("local"):
        assert not asked
    resolve(None)
    assert asked


def test_a_ray_that_cannot_be_kept_private_is_not_started(monkeypatch):
    monkeypatch.setattr("ray.init", lambda *given, **options: pytest.fail("Ray was started"))
    monkeypatch.delattr("ray._private.node.Node.start_api_server")
    with pytest.raises(qwell.InputError, match="cannot be kept private"):
        qwell.train("CartPole-v1", actors=1)


@pytest.mark.parametrize(("width", "offered", "asked"), [(1024, 2, 1), (1024, 0, 0), (64, 2, 0)])
def test_a_run_reserves_a_gpu_or_keeps_off_them(width, offered, asked, monkeypatch):
    class Submitted(Exception):
        pass

    def remote(**options):
        raise Submitted(options)

    monkeypatch.setattr("ray.is_initialized", lambda: True)
    monkeypatch.setattr("ray.cluster_resources", lambda: {"CPU": 8, "GPU": offered})
    monkeypatch.setattr("ray.remote", remote)
    with pytest.raises(Submitted) as submitted:
        qwell.train("CartPole-v1", hidden=(width, width), seeds=2, ray="local", progress=False)
    (options,) = submitted.value.args
    platforms = options["runtime_env"]["env_vars"].get("JAX_PLATFORMS")
    assert (options.get("num_gpus", 0), platforms) == (asked, None if asked else "cpu")
