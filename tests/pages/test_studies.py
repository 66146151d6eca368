import runpy
from pathlib import Path

import numpy as np
import pytest
import scipy.stats
from page_tasks import refusal, run_json

import qwell
from qwell.engine import jobs, running
from qwell.presets import Traits, resolve
from qwell.studies import statistics
from qwell.studies.study import Study, Trial
from qwell.studies.variants import ablations

pytestmark = pytest.mark.usefixtures("one_core")

CORRIDOR = "qwell/Corridor-v0"
ALGOS = ["q-learning", "sarsa"]


def study_of(**scores):
    trials = {
        name: [Trial(score, [0, 10], [0, score], []) for score in each]
        for name, each in scores.items()
    }
    return Study("Task", {}, list(range(len(scores["a"]))), trials)


def test_statistics_agree_with_scipy():
    ours, theirs = np.random.default_rng(0).integers(9, size=(2, 10))
    found = statistics.typical(ours)
    assert found.value == pytest.approx(scipy.stats.trim_mean(ours, 0.25))
    oracle = scipy.stats.bootstrap(
        (ours,),
        lambda x, axis: scipy.stats.trim_mean(x, 0.25, axis),
        method="percentile",
        random_state=1,
    )
    assert (found.low, found.high) == pytest.approx(tuple(oracle.confidence_interval), abs=0.35)
    wins = scipy.stats.mannwhitneyu(ours, theirs).statistic
    assert statistics.improvement(ours, theirs).value == pytest.approx(wins / 100)


def test_conclusions():
    assert study_of(a=[1, 2], b=[8, 9]).conclusions[0].startswith("Too few seeds to tell")
    study = study_of(a=range(10), b=range(20, 30), c=range(1, 11))
    assert study.conclusions == [
        "“b” ends above “a”.",
        "10 seeds show no clear difference between “c” and “a”.",
    ]
    assert study.rows[1].during.value == pytest.approx(24.5 / 2)
    assert "24.5" in study._repr_html_()


def test_ablations():
    def of(algo):
        return ablations(resolve({"algo": algo}, Traits(50)))

    assert {"no priorities", "no distribution", "no noise"} < of("rainbow").keys()
    for algo in ("rainbow", "pqn", "auto", "r2d2", "agent57"):
        for changes in of(algo).values():
            resolve({"algo": algo} | changes, Traits(50))
    with pytest.raises(qwell.InputError, match="no part"):
        of("sarsa")


def test_ablating_dqn_runs_the_four_cells(tmp_path, capfd):
    found = run_json(capfd, "ablate", CORRIDOR, "--seeds", 1, "--steps", 1000, "--out", tmp_path)
    names = [each["name"] for each in found["variants"]]
    assert names == ["dqn", "no replay", "no target network", "neither"]
    assert not found["enough_seeds"]
    settings = (tmp_path / "neither/seed-0/config.toml").read_text()
    assert "replay = false" in settings
    assert "target_network = false" in settings


def test_a_stopped_study_continues_to_the_same_result(tmp_path, monkeypatch, capfd):
    settings = {"steps": 2000, "checkpoint_every": 500}
    whole = qwell.compare(CORRIDOR, ALGOS, 2, **settings)
    started = []

    def start_run(env, given, out, audience):
        def stop(progress):
            if len(started) == 3 and progress.step > 1200:
                raise KeyboardInterrupt

        started.append((given["algo"], given["seed"]))
        return running.start_run(env, given, out, audience._replace(callback=stop))

    monkeypatch.setattr(jobs, "start_run", start_run)
    with pytest.raises(KeyboardInterrupt, match="same command"):
        qwell.compare(CORRIDOR, ALGOS, 2, out=tmp_path, **settings)
    assert "1 seed each" in qwell.write_report(tmp_path).file.read_text()
    assert qwell.compare(CORRIDOR, ALGOS, 2, out=tmp_path, **settings).trials == whole.trials
    assert started == [("q-learning", 0), ("sarsa", 0), ("q-learning", 1), ("sarsa", 1)]
    assert "2 seeds each" in (tmp_path / "report.html").read_text()
    words = ("compare", CORRIDOR, "--algos", *ALGOS, "--out", tmp_path, "--checkpoint-every", 500)
    assert "steps=2000, not 900" in refusal(capfd, *words, "--steps", 900)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("dqn dqn", "two different"),
        ("dqn rainbo", "Did you mean rainbow"),
        ("dqn sarsa --hidden 8", "does not apply to sarsa"),
        ("dqn sarsa --seeds 0", "seeds='0'"),
        ("dqn sarsa --episodes 5", "same steps"),
    ],
)
def test_a_bad_study_is_refused_before_it_starts(words, message, tmp_path, capfd):
    out = tmp_path / "study"
    assert message in refusal(capfd, "compare", CORRIDOR, "--out", out, "--algos", *words.split())
    assert not out.exists()


def test_replay_prevents_forgetting():
    errors = runpy.run_path(str(Path(__file__).parents[2] / "examples/forgetting.py"))["errors"]
    (learnt, drifted), (_, held) = errors(replay=False), errors(replay=True)
    assert drifted > 3 * max(learnt, held)
