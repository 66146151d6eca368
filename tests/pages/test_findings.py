import dataclasses

import numpy as np
import pytest
from page_tasks import Line, Lottery, Turncoat

import qwell
from qwell.report import diagnosis, reward_hacking
from qwell.score import Score


def kinds(agent):
    return {finding.kind: finding.message for finding in agent.findings}


def score_of(**columns):
    zeros = {field.name: np.zeros(20) for field in dataclasses.fields(Score)}
    plain = (
        zeros
        | dict.fromkeys(("capped", "truncated"), np.zeros(20, bool))
        | {"lengths": np.ones(20, int), "tails": ()}
    )
    return Score(**plain | {name: np.full(20, value) for name, value in columns.items()})


@pytest.mark.parametrize("env", ["CartPole-v1", "FrozenLake-v1", "qwell/Corridor-v0"])
def test_a_healthy_run_has_no_findings(env):
    assert qwell.train(env).findings == []


def test_the_warehouse_loophole_is_flagged():
    agent = qwell.train("qwell/Warehouse-v0", goal="parcels", steps=20_000)
    assert "to 117, while parcels went from 2" in kinds(agent)["reward-hacking"]
    assert agent.history[-1]["eval_goal"] == 1


def test_the_warehouse_without_its_loophole_is_not():
    arguments = {"repeat_reward": 0}
    agent = qwell.train("qwell/Warehouse-v0", goal="parcels", steps=20_000, env_args=arguments)
    assert (agent.score.mean_goal, agent.findings) == (30, [])


def test_a_goal_that_falls_after_rising_is_flagged():
    history = [{"step": 5, "eval_return": 30.0, "eval_goal": 30.0}]
    ours, random = score_of(returns=100.0, goals=10.0), score_of(returns=1.0, goals=1.0)
    assert "(step 5)" in reward_hacking.against_goal("parcels", ours, random, history).message
    assert reward_hacking.against_goal("parcels", ours, random, []) is None


def test_a_goal_that_never_appears_is_reported():
    assert "'arived'" in kinds(qwell.train(Line, goal="arived", steps=2000))["goal-missing"]


def test_a_paying_cycle_is_flagged_only_where_there_is_an_end_to_reach():
    settings = {"steps": 4000, "max_episode_steps": 50}
    circling = qwell.train(Line, env_args={"coin": 1}, **settings)
    assert "2-step cycle that pays 1 a lap" in kinds(circling)["reward-hacking"]
    surviving = qwell.train(Line, env_args={"coin": 1, "prize": -5}, **settings)
    assert surviving.findings == []


def test_capped_episodes():
    agent = qwell.train(Line, env_args={"coin": 1}, steps=2000, evaluate_every=0)
    assert "had not ended after 10,000 steps" in kinds(agent)["capped-episodes"]


def test_one_action_where_no_model_vouches_for_it():
    found = kinds(qwell.train(Line, steps=2000))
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
    assert "peaked at 5" in kinds(agent)["collapse"]


def test_overestimation():
    settings = {"initial_value": 100.0, "learning_rate": 0.001, "max_episode_steps": 20}
    agent = qwell.train(Line, algo="q-learning", steps=1000, **settings)
    assert "overestimation" in kinds(agent)


def test_a_time_limit_is_not_mistaken_for_overestimation():
    columns = {"predicted": 10.0, "discounted": (1 - 0.9**3) / 0.1, "lengths": 3}
    assert diagnosis.misestimation(score_of(**columns, truncated=True), [], 0.9) is None
    assert diagnosis.misestimation(score_of(**columns), [], 0.9)


def test_divergence():
    settings = {"target_network": False, "learning_rate": 0.5, "layer_norm": False}
    assert "divergence" in kinds(qwell.train("CartPole-v1", algo="dqn", steps=10_000, **settings))
