import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from probes import Scripted
from report_helpers import TABLE, Line, Lottery, Turncoat, kinds, messages, score_of
from simulators import OneScenario, Savings, Simulator

import qwell
from qwell.report import diagnosis


@pytest.mark.parametrize("env", ["CartPole-v1", "FrozenLake-v1", "qwell/Corridor-v0"])
def test_a_healthy_run_has_no_findings(env):
    assert qwell.train(env).findings == []


def test_capped_episodes():
    agent = qwell.train(Line, env_args={"coin": 1}, steps=2000, evaluate_every=0)
    assert "had not ended after 10,000 steps" in messages(agent)["capped-episodes"]


def test_one_action_where_no_model_vouches_for_it():
    found = messages(qwell.train(Line, steps=2000))
    assert list(found) == ["one-action"]
    assert "action 1" in found["one-action"]


def test_no_better_than_random():
    assert "no-better-than-random" in kinds(qwell.train(Lottery, steps=2000))


def test_collapse(monkeypatch):
    def turn(progress):
        monkeypatch.setattr(Turncoat, "turned", progress.step > 2000)

    agent = qwell.train(
        Turncoat, steps=4000, evaluate_every=500, max_episode_steps=20, callback=turn
    )
    assert "peaked at 5" in messages(agent)["collapse"]


def test_overestimation():
    settings = {"initial_value": 100.0, "learning_rate": 0.001, "max_episode_steps": 20}
    agent = qwell.train(Line, algo="q-learning", steps=1000, **settings)
    assert "overestimation" in kinds(agent)


def test_values_far_from_the_returns_are_a_finding_on_either_side():
    env = lambda: gymnasium.wrappers.TransformReward(Simulator(), lambda reward: 1.0)  # noqa: E731
    agent = qwell.train(env, algo="q-learning", learning_rate=1e-4, bins=2, steps=2000)
    assert "underestimation" in {finding.kind for finding in agent.findings}


def test_a_time_limit_is_not_mistaken_for_overestimation():
    columns = {"predicted": 10.0, "discounted": (1 - 0.9**3) / 0.1, "lengths": 3}
    assert diagnosis.misestimation(score_of(**columns, truncated=True), [], 0.9) is None
    assert diagnosis.misestimation(score_of(**columns), [], 0.9)


def test_a_time_limit_is_told_from_an_end_whoever_sets_it():
    def kinds(as_end):
        def script(t, action):
            return 0, 1 + (action or 0), as_end and t == 6, t == 6, {}

        agent = qwell.train(Scripted(script, spaces.Discrete(1)), steps=1000)
        return {finding.kind for finding in agent.findings}

    assert "time-limit" in kinds(as_end=True)
    assert not kinds(as_end=False) & {"time-limit", "overestimation"}


def test_divergence():
    settings = {"target_network": False, "learning_rate": 0.5, "layer_norm": False}
    assert "divergence" in kinds(qwell.train("CartPole-v1", algo="dqn", steps=10_000, **settings))


def test_one_episode_played_many_times_is_called_one():
    agent = qwell.train(OneScenario, **TABLE)
    assert "100 episodes, 1 of them distinct" in str(agent.score)
    assert "same-episode" in kinds(agent)


def test_an_attribute_p_that_is_no_model_costs_no_finding():
    class WithCovariance(Savings):
        P = np.eye(21)

    findings = [
        qwell.train(env, gamma=0.5, steps=6000).findings for env in (Savings, WithCovariance)
    ]
    assert findings[0] == findings[1] != []
