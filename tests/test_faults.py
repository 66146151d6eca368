"""Qwell must never learn from garbage, and `check` must say what is wrong."""

import os
import random
import time
from pathlib import Path

import gymnasium
import jax.numpy as jnp
import numpy as np
import psutil
import pytest
from gymnasium import spaces
from probes import Fork, JaxFork, Scripted, training_of

import qwell
from qwell.envs.builtin.textbook import Baird
from qwell.envs.vector.workers import WorkerVectorEnv


def breaking(at=37, **bad):
    """Sound until step `at` of an episode."""

    def script(age, action):
        sound = {"observation": [0.0, age / 100], "reward": 1.0, "mask": [1, 1]}
        now = sound | bad if age == at else sound
        return (
            np.array(now["observation"]),
            now["reward"],
            False,
            False,
            {"action_mask": now["mask"]},
        )

    return Scripted(script, spaces.Box(-100, 100, (2,)))


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        ({"observation": [0, np.nan]}, r"observation\[1\] is nan"),
        ({"observation": [-np.inf, 0]}, r"observation\[0\] is -inf"),
        ({"observation": [1.0]}, r"observation has shape \(1,\)"),
        ({"observation": ["a", "b"]}, "observation is"),
        ({"reward": np.inf}, "the reward is inf"),
        ({"reward": None}, "the reward is None"),
        ({"mask": [0, 0]}, "the action mask allows no action"),
        ({"mask": [1, 1, 1]}, "the action mask is"),
    ],
)
def test_garbage_stops_the_run_with_its_step_and_field(bad, cause):
    with pytest.raises(qwell.InputError, match=f"At step 37 of training, {cause}"):
        qwell.train(breaking(**bad))
    with pytest.raises(qwell.InputError, match=f"At step 3[78] of an evaluation episode, {cause}"):
        qwell.evaluate(lambda seen: 0, breaking(**bad))
    assert not qwell.check(breaking(**bad)).ok


def test_garbage_stops_the_compiled_loop_too():
    class Broken(JaxFork):
        def reward(self, state, action, next_state, rng, params=None):
            return jnp.where(state[0] == 1, jnp.nan, 0)

    with pytest.raises(qwell.InputError, match=r"At step \d+ of training, the reward is NaN"):
        qwell.train(Broken)


def test_an_index_outside_its_space_is_refused():
    env = Scripted(lambda t, a: (t, 0, False, False, {}), spaces.Discrete(5))
    with pytest.raises(qwell.InputError, match="At step 5 of training, observation is 5"):
        qwell.train(env)


def test_the_last_good_checkpoint_outlives_a_nan(cli):
    Path("late.py").write_text(
        "from test_faults import breaking\ndef Late(): return breaking(260, reward=float('nan'))\n"
    )
    ran = cli(
        "train late.py:Late --out run --checkpoint-every 2000 --steps 90000 --evaluate-every 0"
    )
    assert (ran.status, ran.err.count("\n")) == (2, 1)
    assert "At step 5181 of training, the reward is nan" in ran.err
    assert qwell.load("run").steps == 4000


def test_values_beyond_what_the_rewards_allow_are_reported():
    settings = {"features": Baird.features, "initial_value": 1, "max_episode_steps": 1}
    agent = qwell.predict("qwell/Baird-v0", lambda state: 1, steps=5000, **settings).agent
    assert "divergence" in [finding.kind for finding in agent.findings]


def test_values_that_stop_being_numbers_stop_the_run():
    with pytest.raises(qwell.RunError, match="Lower learning_rate"):
        qwell.train(
            Fork, algo="dqn", loss="squared", optimizer="sgd", learning_rate=1e6, steps=5000
        )


class Slow(gymnasium.Env):
    observation_space, action_space = spaces.Box(0, 1e9, (1,)), spaces.Discrete(2)

    def __init__(self, fault=None):
        self.fault, self.parent = fault, os.environ["QWELL_TEST_PARENT"]

    def reset(self, *, seed=None, options=None):
        return [os.getpid()], {}

    def step(self, action):
        time.sleep(0.001)
        print("chatter")
        if self.parent != str(os.getpid()):
            if self.fault == "raise":
                raise ZeroDivisionError("the simulator's own message")
            if self.fault == "die":
                os._exit(7)
        return [os.getpid()], 0, True, False, {}


@pytest.fixture
def no_worker_is_left(monkeypatch):
    monkeypatch.setenv("QWELL_TEST_PARENT", str(os.getpid()))
    before = set(psutil.Process().children())
    yield
    assert set(psutil.Process().children()) <= before


@pytest.mark.skipif(psutil.cpu_count() < 2, reason="one core gets no workers")
def test_a_slow_simulator_gets_workers_unasked(no_worker_is_left):
    training = training_of(Slow)
    with training.task:
        assert isinstance(training.loop.copies, WorkerVectorEnv)
        assert len(set(training.loop.copies.views[:, 0]) - {os.getpid()}) >= 2


@pytest.mark.parametrize(
    ("fault", "cause"), [("raise", "the simulator's own message"), ("die", "status 7")]
)
def test_a_workers_exception_or_death_reaches_the_user(no_worker_is_left, fault, cause):
    with pytest.raises(qwell.RunError, match=cause):
        qwell.train(Slow, env_args={"fault": fault}, workers=2)


def test_workers_change_nothing_that_is_learnt_and_can_run_a_users_file():
    Path("mine.py").write_text("from probes import Fork\n\nclass Mine(Fork):\n    pass\n")
    here, there = (
        qwell.train("mine.py:Mine", steps=2000, workers=n, max_episode_steps=4) for n in (0, 2)
    )
    assert (here.parameters["weights"] == there.parameters["weights"]).all()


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
