"""A score rests on independent episodes, even where a simulator's instances are not."""

import gymnasium
import pytest
from report_helpers import TABLE, kinds
from simulators import Counted, GlobalSeed, OwnStream, ProcessWide, Simulator

import qwell


@pytest.fixture(autouse=True)
def _counts_from_zero():
    Counted.alive = Counted.peak = Counted.steps = 0


def test_independent_instances_are_played_side_by_side():
    agent = qwell.train(Simulator, **TABLE)
    assert agent.config.envs > 1
    assert agent.score.distinct == len(agent.score.returns) == 100
    assert kinds(agent) in ([], ["one-action"])


@pytest.mark.parametrize("seeded", [True, False])
def test_instances_of_one_process_wide_simulator_are_not_mixed(seeded):
    agent = qwell.train(ProcessWide, env_args={"seeded": seeded}, **TABLE)
    assert (agent.score.lengths == 50).all()
    assert agent.score.mean == pytest.approx(-50, abs=0.1)
    assert qwell.evaluate(agent, ProcessWide, 5).mean == pytest.approx(-50, abs=0.1)
    assert "dependent-copies" in kinds(agent)


def test_instances_that_are_asked_for_get_a_process_each():
    agent = qwell.train(ProcessWide, envs=2, **TABLE)
    assert agent.history[-1]["episodes"] == 4000 / 50
    assert agent.score.mean == -50
    with pytest.raises(qwell.InputError, match="each needs a process"):
        qwell.train(ProcessWide, envs=2, workers=0, **TABLE)


def test_a_vector_of_instances_that_disturb_each_other_is_scored_on_one():
    agent = qwell.train(gymnasium.vector.SyncVectorEnv([ProcessWide] * 2), **TABLE)
    assert (agent.score.lengths == 50).all()
    assert "shared-state" in kinds(agent)


@pytest.mark.parametrize("env", [OwnStream, gymnasium.vector.SyncVectorEnv([OwnStream] * 4)])
def test_instances_that_repeat_each_other_give_distinct_episodes(env):
    score = qwell.train(env, **TABLE).score
    assert len(set(score.returns)) == len(score.returns) == score.distinct == 100


def test_instances_that_repeat_only_late_in_an_episode_are_noticed():
    class Late(OwnStream):
        length = 120

        def noise(self):
            return self.rng.normal() if self.age == self.length else 0.0

    agent = qwell.train(Late, **TABLE)
    assert agent.score.distinct == len(agent.score.returns)
    assert qwell.evaluate(agent, Late, 40).distinct == 40


def test_a_global_seed_gives_an_agent_and_a_rule_the_same_episodes():
    agent = qwell.train(GlobalSeed, **TABLE)
    as_rule = qwell.evaluate(lambda seen: agent.act(seen), GlobalSeed, 30)
    assert qwell.evaluate(agent, GlobalSeed, 30).returns.tolist() == as_rule.returns.tolist()


def test_one_means_one(tmp_path):
    qwell.train(Counted, envs=1, out=tmp_path / "run", **TABLE)
    qwell.resume(tmp_path / "run", env=Counted, steps=5000)
    qwell.train(Counted, envs=1, seeds=2, **TABLE)
    assert (Counted.peak, Counted.alive) == (1, 0)


def test_a_later_score_keeps_to_one_instance_too():
    agent = qwell.train(Counted, envs=1, **TABLE)
    qwell.evaluate(agent, Counted)
    assert Counted.peak == 1


def test_a_simulator_that_can_exist_only_once_needs_no_setting():
    agent = qwell.train(Counted, env_args={"licences": 1}, **TABLE)
    assert qwell.evaluate(agent, Counted).mean == pytest.approx(10, abs=1)


def test_evaluations_let_the_one_instance_finish_its_episodes():
    agent = qwell.train(Counted, env_args={"length": 300}, envs=1, evaluate_every=100, **TABLE)
    assert agent.history[-1]["episodes"] >= 9
