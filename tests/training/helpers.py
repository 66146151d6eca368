"""Runs that crash, runs in other processes, and settings that share compiled programs."""

import subprocess
import sys
import time
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from probes import FORK, training_of

import qwell
from qwell.engine.callbacks import Logging
from qwell.score import Score

SAMPLES = Path(__file__).parents[1] / "formats"
# Every size is given, so that runs of any length share their compiled programs.
POLE = {"algo": "dqn", "hidden": 8, "batch_size": 16, "replay_size": 5000, "envs": 20, "rollout": 5}
POLE_FLAGS = " ".join(f"--{name.replace('_', '-')} {value}" for name, value in POLE.items())
TABLE = FORK | {"algo": "q-learning", "envs": 4, "rollout": 5}


class Crash(Exception):
    pass


def crashed(env, at, out="run", **settings):
    def crash(progress):
        if progress.step >= at:
            raise Crash

    with pytest.raises(Crash):
        qwell.train(env, out=out, report=False, callback=crash, **settings)


def same_runs(one, other):
    first, second = (qwell.load(run).parameters for run in (one, other))
    assert all(np.array_equal(first[name], second[name]) for name in first)
    assert Path(one, "metrics.jsonl").read_text() == Path(other, "metrics.jsonl").read_text()


def start(line):
    command = [sys.executable, "-m", "qwell", *line.split()]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def wait_for(path):
    deadline = time.monotonic() + 120
    while not (path.exists() and path.stat().st_size):
        assert time.monotonic() < deadline
        time.sleep(0.01)


def score(returns, discounted=None):
    returns = np.array(returns, float)
    same = np.ones(len(returns))
    return Score(
        returns,
        returns if discounted is None else np.array(discounted, float),
        10 * same,
        same < 0,
        same < 0,
        same,
        same,
        np.arange(len(returns)),
    )


class Sign(gymnasium.Env):
    """The action that matches the sign pays 1. `surprises` are paid or shown instead, once each."""

    observation_space, action_space = spaces.Box(-np.inf, np.inf, (1,)), spaces.Discrete(2)
    surprises = []

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.sign = self.np_random.choice([-1.0, 1.0])
        self.shown, self.paid = self.surprises.pop() if self.surprises else (self.sign, None)
        return np.float32([self.shown]), {}

    def step(self, action):
        reward = self.paid or float(action == (self.sign > 0))
        return np.float32([0]), reward, True, False, {}


def unscored(env, **settings):
    """An agent as training leaves it, without the episodes that `train` plays afterwards."""
    training, log = training_of(env, **settings), Logging(folder=None)
    training.run([log])
    agent = training.agent()
    agent.history = log.history
    return agent
