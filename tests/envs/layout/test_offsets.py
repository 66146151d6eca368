"""Dates, ids and Unix seconds keep their differences, though learning is in float32."""

import csv
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from onnx_models import exported

import qwell
from qwell.envs.layout.offsets import offsets_for

UNIX, DATE, ID = 1_700_000_000.25, 20_240_101, 2**60 + 1


class Parity(gymnasium.Env):
    """One step, which pays for saying whether `first + k` has an odd k."""

    action_space = spaces.Discrete(2)

    def __init__(self, first, bounded=True):
        dtype = np.float64 if isinstance(first, float) else np.int64
        bounds = (first, first + 3) if bounded else (-np.inf, np.inf)
        self.first, self.observation_space = first, spaces.Box(*bounds, (1,), dtype)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.k = int(self.np_random.integers(4))
        return np.array([self.first + self.k]), {}

    def step(self, action):
        return np.array([self.first + self.k]), float(action == self.k % 2), True, False, {}


def answers(agent, first):
    return [agent.act(np.array([first + k])) for k in range(4)]


def onnx_answers(agent, first):
    return exported(agent).run(["action"], {"observation": first + np.arange(4.0)[:, None]})[0]


def record(first, bounded=True):
    rng, arguments = np.random.default_rng(0), {"first": first, "bounded": bounded}
    qwell.evaluate(lambda seen: rng.integers(2), Parity, 150, env_args=arguments, record="log.csv")


@pytest.mark.parametrize(
    ("first", "settings"),
    [(DATE, {}), (ID, {}), (UNIX, {"algo": "q-learning", "grid_step": 1})],
)
def test_bounded_large_values_are_told_apart_in_every_form(first, settings):
    agent = qwell.train(Parity, env_args={"first": first}, steps=500, **settings)
    agent.save("agent.safetensors")
    assert answers(qwell.load("agent.safetensors"), first) == [0, 1, 0, 1]
    assert qwell.evaluate("agent.safetensors", Parity, 20).mean == 1
    if first != ID:  # these two hold float64
        qwell.export(agent, "table.csv")
        assert answers(qwell.load("table.csv"), first) == [0, 1, 0, 1]
        assert qwell.evaluate("table.csv", Parity(first), 20).mean == 1
        assert onnx_answers(agent, first).tolist() == [0, 1, 0, 1]


@pytest.mark.parametrize(("first", "bounded"), [(UNIX, False), (UNIX, True), (ID, True)])
def test_rules_and_logs_get_exact_values(first, bounded):
    env = Parity(first, bounded)
    score = qwell.evaluate(lambda seen: int(seen[0] - first) % 2, env, 40, record="log.csv")
    assert score.mean == 1
    rows = csv.DictReader(Path("log.csv").read_text().splitlines())
    assert {type(first)(row["obs"]) for row in rows} == {first + k for k in range(4)}


@pytest.mark.parametrize("first", [DATE, UNIX])
def test_a_log_of_large_values_is_fitted_and_warm_starts(first):
    record(first)
    qwell.fit("log.csv", out="fitted")
    agent = qwell.load("fitted")
    assert answers(agent, first) == onnx_answers(agent, first).tolist() == [0, 1, 0, 1]
    assert qwell.evaluate(agent, Parity(first), 20).mean == 1
    if first == DATE:
        warm = qwell.train(Parity(first), steps=1, warm_start="log.csv", evaluate_every=0)
        assert answers(warm, first) == [0, 1, 0, 1]


def test_unbounded_unix_seconds_are_centred_and_a_resumed_run_keeps_its_offset():
    qwell.train(Parity(UNIX, False), algo="q-learning", bins=4, steps=300, out="run")
    qwell.resume("run", env=Parity(UNIX, False), steps=300)
    Path("run/fingerprint.safetensors").unlink()
    agent = qwell.resume("run", env=Parity(UNIX + 2, False), steps=301)
    assert answers(agent, UNIX)[:2] == [0, 1]
    assert qwell.evaluate("run", Parity(UNIX, False), 20).mean == 1
    batch = qwell.train(Parity(UNIX, False), algo="lspi", steps=100)
    assert answers(batch, UNIX) == [0, 1, 0, 1]


def test_a_learner_centres_on_its_first_observation():
    env = Parity(UNIX, False)
    learner = qwell.Learner(env.observation_space, env.action_space)
    learner.act([UNIX])
    assert len({learner.agent().q_values([UNIX + k])[0] for k in range(4)}) == 4


def test_check_accepts_dates():
    assert qwell.check(Parity, env_args={"first": DATE}).ok


def test_only_a_range_far_from_zero_gets_an_offset():
    low, high = np.array([[DATE, DATE + 3], [-DATE - 3, -DATE], [0, DATE], [-np.inf, np.inf]]).T
    assert offsets_for(low, high).tolist() == [DATE, -DATE, 0, 0]
