"""Seeds under `vmap` must be the runs that they would have been alone."""

import numpy as np
import pytest

import qwell
from qwell.engine import jobs, seeds
from qwell.runners import lockstep

SETTINGS = {"steps": 3000, "evaluate_every": 0}


@pytest.fixture
def served(monkeypatch):
    """Vectorises on any machine, and lists how many seeds had asked for each iteration."""
    counts, serve = [], lockstep.Lockstep._serve_if_all_wait

    def counting(self):
        if self._requests and len(self._requests) == self._running:
            counts.append(self._running)
        serve(self)

    monkeypatch.setattr(seeds, "vectorises", lambda *_: True)
    monkeypatch.setattr(lockstep.Lockstep, "_serve_if_all_wait", counting)
    return counts


def test_each_seed_learns_what_it_would_alone_and_resumes(served):
    together = qwell.train("CartPole-v1", seeds=2, out="run", report=False, **SETTINGS)
    assert set(served) == {2}
    for seed, agent in enumerate(together):
        alone = qwell.train("CartPole-v1", seed=seed, **SETTINGS)
        losses = [[row.get("loss", 0) for row in each.history] for each in (agent, alone)]
        np.testing.assert_allclose(*losses, rtol=1e-2)
    assert together[0].history != together[1].history
    qwell.resume("run/seed-0", steps=3200, report=False)
    assert [agent.steps for agent in qwell.resume("run", steps=3400, report=False)] == [3400] * 2


def test_a_failure_reaches_the_caller_and_leaves_no_seed_waiting(served, monkeypatch):
    def broken(*arguments):
        raise qwell.RunError("It broke.")

    monkeypatch.setattr(lockstep, "_iterate_all", broken)
    with pytest.raises(qwell.RunError, match="Seed 0 failed: It broke"):
        qwell.train("CartPole-v1", seeds=3, **SETTINGS)


def test_a_cpu_never_vectorises(monkeypatch):
    from probes import training_of

    training = training_of("CartPole-v1")
    for has_accelerator in (False, True):
        monkeypatch.setattr(jobs.runtime, "has_accelerator", lambda on=has_accelerator: on)
        assert jobs.vectorises(training.task, training.config, 10_000) == has_accelerator
        assert not jobs.vectorises(training.task, training.config, 2)
