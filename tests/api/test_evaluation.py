from pathlib import Path

import pytest
from probes import JaxFork, Scripted
from report_helpers import ROOMS

import qwell
from qwell.envs.task import Task
from qwell.evaluation.scoring import score_on


def test_a_rule_gets_the_mask_and_meets_the_agents_episodes(cli):
    Path("own.py").write_text("def last_door(room, mask): return int(mask.nonzero()[0][-1])")
    qwell.solve(ROOMS, 0.8, out="run")
    found = cli("eval run --rule own.py:last_door --json").json
    assert found["rule"]["mean_return"] == 100
    assert found["lead"] == pytest.approx(found["mean_return"] - 100)


def test_instances_do_not_share_a_list_that_they_change():
    def worker(jobs):
        jobs.pop()
        return Scripted(lambda t, a: ([0.0], len(jobs), True, False, {}))

    jobs = [1, 2, 3]
    assert qwell.evaluate(lambda seen: 0, worker, 2, env_args={"jobs": jobs}).mean == 2
    assert jobs == [1, 2, 3]


def test_a_compiled_environments_episodes_do_not_depend_on_their_number():
    def gamble(state):
        return 2 * state

    with Task(JaxFork, max_episode_steps=4) as task:
        alone = score_on(task, gamble, 200, 0).returns
        Path("gamble.csv").write_text("state,action_0,action_1,action_2\n0,1,0,0\n1,0,0,1\n")
        agent = qwell.load("gamble.csv")
        assert (score_on(task, agent, 200, 0).returns == alone).all()
    assert alone.mean() == pytest.approx(10, abs=4)
