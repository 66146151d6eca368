import signal
from pathlib import Path

import pytest
from training.helpers import POLE, POLE_FLAGS, same_runs, start, wait_for

import qwell
from qwell.storage.run_folder import CHECKPOINT_FILE


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_leaves_a_run_that_ends_as_one_left_alone(stop):
    killed = stop == signal.SIGKILL
    process = start(
        f"train CartPole-v1 {POLE_FLAGS} --steps 150000 --out run"
        + killed * " --checkpoint-every 2000"
    )
    wait_for(Path("run", CHECKPOINT_FILE if killed else "metrics.jsonl"))
    process.send_signal(stop)
    _, errors = process.communicate()
    if not killed:
        assert (process.returncode, "qwell resume run" in errors) == (1, True)
        assert 0 < qwell.load("run").steps < 150_000
    qwell.resume("run", report=False)
    qwell.train("CartPole-v1", steps=150_000, out="whole", report=False, **POLE)
    same_runs("whole", "run")


def test_tensorboard_gets_the_metrics():
    qwell.train("CartPole-v1", steps=4000, out="run", tensorboard=True, report=False, **POLE)
    [events] = Path("run/tensorboard").iterdir()
    assert events.read_bytes().count(b"loss") > 10


def test_a_callback_sees_the_run_and_can_stop_it():
    seen = []

    def callback(progress):
        seen.append((progress.metrics["step"], progress.agent().q_values([0, 0, 0, 0])))
        return progress.step >= 6000

    agent = qwell.train("CartPole-v1", callback=callback)
    assert [step for step, _ in seen] == [2000, 4000, 6000]
    assert (seen[0][1] != seen[2][1]).all()
    assert (agent.steps, agent.stop_reason) == (6000, "callback")
