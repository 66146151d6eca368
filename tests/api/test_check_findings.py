"""`check` passes sound environments, and names each fault alone."""

import random

import numpy as np
import pytest
from probes import Scripted

import qwell


@pytest.fixture(autouse=True)
def _few_episodes(monkeypatch):
    monkeypatch.setattr("qwell.api.checking.MOST_EPISODES", 30)


def kinds(env):
    return {finding.kind for finding in qwell.check(env).findings}


@pytest.mark.parametrize(
    "name", ["CartPole-v1", "Taxi-v4", "Blackjack-v1", "qwell/Warehouse-v0", "qwell/TicTacToe-v0"]
)
def test_check_passes_sound_environments(name):
    assert kinds(name) == set()


def test_check_gives_the_facts(cli):
    facts = cli("check qwell/Warehouse-v0 --json").json
    assert facts["constant_returns"] == {"0": 30, "1": 0}
    assert facts["table_size"] == {"states": 242, "actions": 2, "values": 484}
    assert 30 < facts["random_return"] < 117
    assert facts["episode_length"]["min"] >= 30
    assert facts["steps_per_second"] > 0


def wandering(script):
    """`script` is also given a random observation."""
    env = Scripted(lambda t, a: script(t, a, env.np_random.random(1, np.float32)))
    return env


REUSED = np.zeros(1, np.float32)


@pytest.mark.parametrize(
    ("script", "kind"),
    [
        (lambda t, a, x: (x, x[0], t == 20, False, {}), "time-limit"),
        (lambda t, a, x: (x * 500, x[0], False, t == 20, {}), "out-of-bounds"),
        (lambda t, a, x: (x, random.random(), False, t == 20, {}), "seeding"),
        (lambda t, a, x: (np.add(x, 0, out=REUSED), x[0], False, t == 20, {}), "reused-array"),
        (lambda t, a, x: (x, 1e6 * x[0], False, t == 20, {}), "reward-scale"),
        (lambda t, a, x: (x, 0.0, False, t == 20, {}), "flat-reward"),
        (lambda t, a, x: (0 * x, x[0], False, t == 20, {}), "constant-observation"),
        (lambda t, a, x: (x, x[0], False, False, {}), "endless"),
        (lambda t, a, x: (x, 1 / (t - 5), False, t == 20, {}), "crash"),
        (lambda t, a, x: (x.astype(float), x[0], False, t == 20, {}), "gymnasium"),
    ],
)
def test_check_finds_each_fault_alone(script, kind):
    assert kinds(wandering(script)) == {kind}


def test_an_end_that_the_observation_foretells_is_no_time_limit():
    assert kinds(wandering(lambda t, a, x: (np.float32([t]), x[0], t == 20, False, {}))) == set()
