from report_helpers import Line, messages, score_of

import qwell
from qwell.report import reward_hacking


def test_the_warehouse_loophole_is_flagged():
    agent = qwell.train("qwell/Warehouse-v0", goal="parcels", steps=20_000)
    assert "to 117, while parcels went from 2" in messages(agent)["reward-hacking"]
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
    assert "'arived'" in messages(qwell.train(Line, goal="arived", steps=2000))["goal-missing"]


def test_a_paying_cycle_is_flagged_only_where_there_is_an_end_to_reach():
    settings = {"steps": 4000, "max_episode_steps": 50}
    circling = qwell.train(Line, env_args={"coin": 1}, **settings)
    assert "2-step cycle that pays 1 a lap" in messages(circling)["reward-hacking"]
    surviving = qwell.train(Line, env_args={"coin": 1, "prize": -5}, **settings)
    assert surviving.findings == []
