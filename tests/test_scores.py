"""A score rests on independent episodes, allows for rare rewards, and costs little."""

import gymnasium
import numpy as np
import pytest
import simulators
from scipy.special import stdtrit
from simulators import (
    Counted,
    Gamble,
    GlobalSeed,
    OneScenario,
    OwnStream,
    ProcessWide,
    Simulator,
)

import qwell
from qwell.envs.task import Task
from qwell.score import student_quantile

TABLE = {"algo": "q-learning", "bins": 2, "steps": 4000}


def kinds(result):
    return [finding.kind for finding in result.findings]


@pytest.fixture(autouse=True)
def _counts_from_zero():
    Counted.alive = Counted.peak = Counted.steps = 0


def test_students_quantiles():
    freedoms = [*range(1, 40), 100, 10**6]
    assert list(map(student_quantile, freedoms)) == pytest.approx(stdtrit(freedoms, 0.975), 1e-5)


def test_independent_copies_are_played_side_by_side():
    agent = qwell.train(Simulator, **TABLE)
    assert agent.config.envs > 1
    assert agent.score.distinct == len(agent.score.returns) == 100
    assert kinds(agent) in ([], ["one-action"])


@pytest.mark.parametrize("seeded", [True, False])
def test_copies_of_one_process_wide_simulator_are_not_mixed(seeded):
    agent = qwell.train(ProcessWide, env_args={"seeded": seeded}, **TABLE)
    assert (agent.score.lengths == 50).all()
    assert agent.score.mean == pytest.approx(-50, abs=0.1)
    assert qwell.evaluate(agent, ProcessWide, 5).mean == pytest.approx(-50, abs=0.1)
    assert "dependent-copies" in kinds(agent)


def test_copies_that_are_asked_for_get_a_process_each():
    agent = qwell.train(ProcessWide, envs=2, **TABLE)
    assert agent.history[-1]["episodes"] == 4000 / 50
    assert agent.score.mean == -50
    with pytest.raises(qwell.InputError, match="each needs a process"):
        qwell.train(ProcessWide, envs=2, workers=0, **TABLE)


def test_check_names_copies_that_disturb_each_other_and_a_lone_scenario():
    assert "dependent-copies" in kinds(qwell.check(ProcessWide))
    assert "same-episode" in kinds(qwell.check(OneScenario))


def test_a_vector_of_copies_that_disturb_each_other_is_scored_on_one():
    agent = qwell.train(gymnasium.vector.SyncVectorEnv([ProcessWide] * 2), **TABLE)
    assert (agent.score.lengths == 50).all()
    assert "shared-state" in kinds(agent)


@pytest.mark.parametrize("env", [OwnStream, gymnasium.vector.SyncVectorEnv([OwnStream] * 4)])
def test_copies_that_repeat_each_other_give_distinct_episodes(env):
    score = qwell.train(env, **TABLE).score
    assert len(set(score.returns)) == len(score.returns) == score.distinct == 100


def test_one_episode_played_many_times_is_called_one():
    agent = qwell.train(OneScenario, **TABLE)
    assert "100 episodes, 1 of them distinct" in str(agent.score)
    assert "same-episode" in kinds(agent)


def test_a_global_seed_gives_an_agent_and_a_rule_the_same_episodes():
    agent = qwell.train(GlobalSeed, **TABLE)
    as_rule = qwell.evaluate(lambda seen: agent.act(seen), GlobalSeed, 30)
    assert qwell.evaluate(agent, GlobalSeed, 30).returns.tolist() == as_rule.returns.tolist()


def test_one_means_one(tmp_path):
    qwell.train(Counted, envs=1, out=tmp_path / "run", **TABLE)
    qwell.resume(tmp_path / "run", env=Counted, steps=5000)
    qwell.train(Counted, envs=1, seeds=2, **TABLE)
    assert (Counted.peak, Counted.alive) == (1, 0)


def test_a_simulator_that_can_exist_only_once_needs_no_setting():
    agent = qwell.train(Counted, env_args={"licences": 1}, **TABLE)
    assert qwell.evaluate(agent, Counted).mean == pytest.approx(10, abs=1)


def test_evaluations_let_the_one_instance_finish_its_episodes():
    agent = qwell.train(Counted, env_args={"length": 300}, envs=1, evaluate_every=100, **TABLE)
    assert agent.history[-1]["episodes"] >= 9


@pytest.mark.parametrize("length", [1, 20, 200])
def test_a_small_budget_is_not_spent_again(length, tmp_path):
    qwell.train(Counted, env_args={"length": length}, steps=1000, out=tmp_path / "run")
    assert Counted.steps < 2000


def test_eval_env_stops_chooses_and_scores(tmp_path, cli):
    flags = "--steps 4000 --env-args chance=0 --eval-env-args forced=True chance=1 loss=7"
    ran = cli(f"train {simulators.__file__}:Gamble --out run --json {flags}")
    assert ran.json["mean_return"] == -7
    assert "loss=7" in (tmp_path / "run/report.html").read_text()
    assert {row["eval_return"] for row in qwell.load("run").history if "eval_return" in row} == {-7}
    assert qwell.evaluate("run", Gamble, 5).mean == -7
    again = qwell.resume("run", env=Gamble, steps=5000)
    assert again.score.mean == -7

    settings = {"env_args": {"chance": 0}, "stop_at": 1.5, "steps": 6000}
    assert qwell.train(Gamble, **settings).stop_reason == "threshold"
    worse = {"forced": True, "chance": 1}
    assert qwell.train(Gamble, eval_env_args=worse, **settings).stop_reason == "budget"


@pytest.mark.parametrize("seed", range(3))
def test_a_lucky_early_agent_is_not_kept(seed):
    agent, truth = qwell.train(Gamble, steps=60_000, seed=seed), Gamble()
    assert truth.worth(agent) == 1
    assert agent.score.interval[0] < 1 <= agent.score.interval[1]


def test_a_rare_loss_is_allowed_for_in_stopping_and_in_later_scores(tmp_path):
    arguments = {"forced": True, "chance": 2e-3, "loss": 1000}
    agent = qwell.train(Gamble, env_args=arguments, stop_at=0.9, steps=20_000)
    assert agent.stop_reason == "budget"
    agent.save(tmp_path / "agent.safetensors")
    score = qwell.evaluate(tmp_path / "agent.safetensors", Gamble, 20)
    assert np.ptp(score.returns) <= 1, "these episodes hold no loss"
    assert score.interval[0] < Gamble(**arguments).worth(agent)
    assert "rare loss" in str(score)


def test_a_loss_that_only_exploring_meets_does_not_keep_a_run_from_stopping():
    cliff = lambda: gymnasium.make("CliffWalking-v1", max_episode_steps=100)  # noqa: E731
    assert qwell.train(cliff, stop_at=-13).stop_reason == "threshold"


def test_a_rare_loss_is_seen_among_large_rewards_that_cancel():
    class Trader(Simulator):
        def noise(self):
            return (-100, 100)[self.age % 2] - 300 * (self.np_random.random() < 2e-3)

    assert "rare loss" in str(qwell.train(Trader, **TABLE | {"steps": 8000}).score)


def test_copies_that_repeat_only_late_in_an_episode_are_noticed():
    class Late(OwnStream):
        length = 120

        def noise(self):
            return self.rng.normal() if self.age == self.length else 0.0

    agent = qwell.train(Late, **TABLE)
    assert agent.score.distinct == len(agent.score.returns)
    assert qwell.evaluate(agent, Late, 40).distinct == 40


def test_a_later_score_keeps_to_one_instance_too():
    agent = qwell.train(Counted, envs=1, **TABLE)
    qwell.evaluate(agent, Counted)
    assert Counted.peak == 1


def test_an_eval_env_that_is_not_apart_from_training_is_refused():
    class SharedData(Simulator):
        def __init__(self, year=0):
            SharedData.year = year

        def noise(self):
            return SharedData.year

    with pytest.raises(qwell.InputError, match="nothing would be held out"):
        qwell.train(SharedData, eval_env_args={"year": 1}, **TABLE)
    with pytest.raises(qwell.InputError, match="cannot be made beside"):
        qwell.train(Counted, env_args={"licences": 1}, eval_env_args={"length": 5}, **TABLE)


def test_a_vector_environment_keeps_its_threshold():
    assert Task(gymnasium.make_vec("CartPole-v1", 2)).threshold == 475
    assert Task(gymnasium.make_vec("FrozenLake-v1", 2)).threshold == 0.7
    assert Task(gymnasium.make_vec("CartPole-v1", 2, max_episode_steps=50)).threshold is None
