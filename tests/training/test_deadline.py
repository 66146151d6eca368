import math
from types import SimpleNamespace

import pytest
from simulators import Counted

import qwell
from qwell.engine import running
from qwell.training import deadline
from qwell.training.deadline import TimeBudget


@pytest.fixture
def clock(monkeypatch):
    """Time passes only as the simulator steps, a millisecond each."""
    Counted.steps = 0
    fake = SimpleNamespace(monotonic=lambda: Counted.steps / 1000)
    for module in (deadline, running):
        monkeypatch.setattr(module, "time", fake)
    return fake.monotonic


@pytest.mark.parametrize("settings", [{}, {"algo": "dqn"}, {"steps": 10**6}])
def test_seconds_cover_the_whole_call(clock, settings):
    agent = qwell.train(Counted, seconds=20, out="run", **settings)
    assert 17 < clock() <= 20
    assert agent.stop_reason == "seconds"
    assert agent.score.mean > 8


def test_the_rate_falls_towards_the_end_and_a_resumed_run_goes_on(clock):
    agent = qwell.train(Counted, seconds=20, out="run", report=False)
    rates = [row["learning_rate"] for row in agent.history if "learning_rate" in row]
    assert rates[-1] < rates[0] / 3
    assert qwell.resume("run", env=Counted, report=False).steps > 1.5 * agent.steps


def test_ample_time_limits_nothing(clock):
    budget = TimeBudget(1000, start=clock())
    budget.rate = 1000
    assert budget.allowance() == TimeBudget().allowance() == math.inf
    Counted.steps = 900_000
    assert budget.allowance() == 100_000


def test_a_study_refuses_seconds():
    with pytest.raises(qwell.InputError, match="no seconds"):
        qwell.compare("CartPole-v1", ["dqn", "c51"], seconds=5)
