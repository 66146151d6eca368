from dataclasses import replace

import pytest

import qwell
from qwell import parts, presets


@pytest.fixture
def log():
    qwell.evaluate(lambda state: 1, "qwell/Corridor-v0", 5, record="log.csv")
    return "log.csv"


def test_an_algorithm_object_is_fitted(log):
    agent = qwell.fit(log, algo=qwell.algorithms.LSPI(gamma=0.5))
    assert agent.q_values([3]).max() == pytest.approx(0.5, abs=1e-3)


def test_an_object_whose_parts_serve_only_play_is_refused(log):
    with pytest.raises(qwell.InputError, match="prioritized does not apply to a log"):
        qwell.fit(log, algo=replace(presets.dqn(), replay=parts.Prioritized()))


def test_a_fit_obeys_an_objects_periods(log):
    algo = qwell.algorithms.QLearning(target_network=parts.TargetNetwork(every=200))
    assert qwell.fit(log, algo=algo, steps=10).config.target_every == 200
