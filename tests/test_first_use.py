"""What a newcomer tries: a rule of their own, a loss of their own, a table on the screen."""

import csv
import re
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from gymnasium import spaces
from PIL import Image
from probes import FORK, Fork, JaxFork, Scripted

import qwell
from qwell.envs.task import Task
from qwell.evaluation.scoring import score_on
from qwell.studies.variants import parse_variants

ROOMS, CORRIDOR = "qwell/Rooms-v0", "qwell/Corridor-v0"
OWN = """
def last_door(room, mask):
    return int(mask.nonzero()[0][-1])

def squared(predictions, targets, scale=1.0):
    return scale * (predictions - targets) ** 2

def plain(predictions, targets):
    return abs(predictions - targets)
"""


@pytest.fixture(autouse=True)
def _own_code():
    Path("own.py").write_text(OWN)


def test_an_optimal_table_is_shown_and_called_optimal_though_wandering_pays_more(cli):
    shown = cli(f"train {ROOMS} --gamma 0.8 --algo q-learning --steps 4000 --out run").out
    assert ["4", "5", "64", "·", "·", "65", "·", "100"] in map(str.split, shown.splitlines())
    assert "optimal" in cli("report run --json").json["runs"][0]["verdict"]
    states, values = qwell.load("run").q_table()
    assert (states.ravel().tolist(), values[1, 5]) == (list(range(6)), pytest.approx(100))


def test_a_rule_gets_the_mask_and_meets_the_agents_episodes(cli):
    qwell.solve(ROOMS, 0.8, out="run")
    found = cli("eval run --rule own.py:last_door --json").json
    assert found["rule"]["mean_return"] == 100
    assert found["lead"] == pytest.approx(found["mean_return"] - 100)


def test_a_rule_sees_observations_and_not_the_agents_features(cli):
    Path("own.py").write_text(OWN + "def features(room):\n    return [5 - room, 1]\n")
    own = "--features own.py:features"
    cli(f"train {ROOMS} {own} --steps 200 --out run")
    Path("rule.py").write_text("def rule(room):\n    return [4, 5, 3, 1, 5][room]\n")
    assert cli(f"eval run {own} --rule rule.py:rule --json").json["rule"]["mean_return"] == 100
    rivals = cli(f"report run {own} --rule rule.py:rule --json").json["runs"][0]["baselines"]
    assert [each["mean"] for each in rivals if each["name"] == "your rule"] == [100]
    values = qwell.predict(ROOMS, lambda room, mask: mask.nonzero()[0][-1], gamma=0.5, steps=2000)
    assert values(0) == pytest.approx(50, abs=1)


def test_a_loaded_run_keeps_its_findings_and_new_arguments_join_the_old():
    def paying(pay, steps=1):
        return Scripted(lambda t, a: (0, pay, t == steps, False, {}), spaces.Discrete(1))

    trained = qwell.train(paying, env_args={"pay": 3}, steps=100, out="run")
    loaded = qwell.load("run")
    assert loaded.findings == trained.findings != []
    assert loaded.history == trained.history
    assert qwell.evaluate(loaded, paying, 1, env_args={"steps": 2}).mean == 6


def test_copies_do_not_share_a_list_that_they_change():
    def worker(jobs):
        jobs.pop()
        return Scripted(lambda t, a: ([0.0], len(jobs), True, False, {}))

    jobs = [1, 2, 3]
    assert qwell.evaluate(lambda seen: 0, worker, 2, env_args={"jobs": jobs}).mean == 2
    assert jobs == [1, 2, 3]


def test_a_time_limit_is_told_from_an_end_whoever_sets_it():
    def kinds(as_end):
        def script(t, action):
            return 0, 1 + (action or 0), as_end and t == 6, t == 6, {}

        agent = qwell.train(Scripted(script, spaces.Discrete(1)), steps=1000)
        return {finding.kind for finding in agent.findings}

    assert "time-limit" in kinds(as_end=True)
    assert not kinds(as_end=False) & {"time-limit", "overestimation"}


def test_check_says_where_it_crashed_and_sees_a_misnamed_mask():
    def script(t, action):
        return [0.0], [1, 1][t], False, False, {}

    (crash,) = qwell.check(Scripted(script)).findings
    assert f"script, at line {script.__code__.co_firstlineno + 1} of {__file__}" in crash.message
    misnamed = Scripted(lambda t, a: ([t], t, t == 2, False, {"legal": [1, 1]}))
    assert "unread-mask" in [finding.kind for finding in qwell.check(misnamed).findings]


def test_what_draws_nothing_is_watched_as_figures():
    qwell.watch(qwell.train(Fork, steps=1000, **FORK), Fork, to="clip.gif")
    assert Image.open("clip.gif").n_frames == 5


@pytest.mark.parametrize(
    ("loss", "message"),
    [(lambda p, t: np.cosh(p - t), "cannot be compiled"), (lambda p, t: (p - t).sum(), "shape")],
)
def test_a_faulty_loss_is_refused_before_anything_is_written(loss, message):
    with pytest.raises(qwell.InputError, match=message):
        qwell.train(CORRIDOR, algo="dqn", loss=loss, out="run")
    assert not Path("run").exists()


@pytest.mark.usefixtures("one_core")
def test_a_new_loss_is_ablated_and_cannot_be_swapped_in_mid_run(cli):
    plain = (
        "--algo dqn --no-replay --no-target-network --hidden 4 --steps 200 --seeds 1 --out study"
    )
    found = cli(f"ablate {CORRIDOR} --loss own.py:squared {plain} --json").json
    assert [each["name"] for each in found["variants"]] == ["dqn", "built-in loss"]
    assert 'loss = "huber"' in Path("study/built-in-loss/seed-0/config.toml").read_text()
    refused = cli("resume study/dqn/seed-0 --steps 400 --loss own.py:plain")
    assert "made with <own.py:squared>" in refused.err


@pytest.mark.usefixtures("one_core")
def test_variants_are_named_on_the_command_line_and_their_numbers_exported(cli):
    Path("-slow.toml").write_text("algo = 'q-learning'\nlearning_rate = 0.1\nsteps = 5")
    words = f"compare {CORRIDOR} --steps 1000 --seeds 1 --out study --json --algos"
    found = cli(words, "q-learning,gamma=0.5", "./-slow.toml").json
    assert qwell.load("study/q-learning-gamma-0-5/seed-0").origin.gamma == 0.5
    assert cli("report study --json").json["variants"] == found["variants"]
    assert cli("export study --to study.csv").status == 0
    rows = list(csv.DictReader(Path("study.csv").read_text().splitlines()))
    finals = {row["variant"]: [float(row["final_return"])] for row in rows}
    assert list(finals) == ["q-learning,gamma=0.5", "'-slow"]
    assert list(finals.values()) == [each["scores"] for each in found["variants"]]
    expected = {"algo": "dqn", "hidden": (8, 8), "n_step": 3}
    assert [*parse_variants(["dqn,hidden=8,8, n-step = 3"]).values()] == [expected]
    assert list(parse_variants(["a/x.toml", "b/x.toml", "y.toml"])) == ["a/x.toml", "b/x.toml", "y"]


@pytest.mark.usefixtures("one_core")
def test_a_study_knows_a_partial_function_by_its_arguments():
    def features(state, scale):
        return [scale * state, 1]

    def study(scale):
        variants = {"own": {"features": partial(features, scale=scale)}, "table": {}}
        qwell.compare(CORRIDOR, variants, 1, algo="lspi", steps=200, out="study")

    study(0.5)
    with pytest.raises(qwell.InputError, match="Give the same"):
        study(1.5)
    plan = Path("study/study.json")  # as 0.2.0 wrote it
    plan.write_text(re.sub('"<.*}>"', '"<functools:partial>"', plan.read_text()))
    study(0.5)


def test_a_compiled_environments_episodes_do_not_depend_on_their_number():
    def gamble(state):
        return 2 * state

    with Task(JaxFork, max_episode_steps=4) as task:
        alone = score_on(task, gamble, 200, 0).returns
        agent = qwell.train(JaxFork, steps=1000, gamma=0.1, max_episode_steps=4)
        agent.parameters = agent.parameters | {"weights": np.float32([[[1, 0, 0], [0, 0, 1]]])}
        assert (score_on(task, agent, 200, 0).returns == alone).all()
    assert alone.mean() == pytest.approx(10, abs=4)


def test_features_in_python_work_on_a_compiled_environment():
    agent = qwell.train(JaxFork, features=lambda state: np.eye(2)[state], steps=3000, **FORK)
    assert agent.score.mean == 15
