import itertools
import runpy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import scipy.stats
from page_tasks import refusal, run_json

import qwell
from qwell.engine import jobs, running
from qwell.presets import PRESETS, Traits, resolve
from qwell.storage.settings_file import read_settings
from qwell.studies import statistics
from qwell.studies.study import RunResult, Study
from qwell.studies.tuning import Tuning
from qwell.studies.variants import ablations

pytestmark = pytest.mark.usefixtures("one_core")

CORRIDOR = "qwell/Corridor-v0"
ALGOS = ["q-learning", "sarsa"]


def study_of(**scores):
    trials = {
        name: [RunResult(score, [0, 10], [0, score], []) for score in each]
        for name, each in scores.items()
    }
    return Study("Task", {}, list(range(len(scores["a"]))), trials)


def test_statistics_agree_with_scipy():
    ours, theirs = np.random.default_rng(0).integers(9, size=(2, 10))
    found = statistics.typical(ours)
    assert found.value == pytest.approx(scipy.stats.trim_mean(ours, 0.25))
    wins = scipy.stats.mannwhitneyu(ours, theirs).statistic
    assert statistics.improvement(ours, theirs).value == pytest.approx(wins / 100)
    oracle = scipy.stats.binomtest(4, 5).proportion_ci(method="wilson")
    assert statistics.improvement([1, 1, 1, 1, -1], [0] * 5) == pytest.approx((0.8, *oracle))
    assert statistics.holm([0.04, 0.01, 0.03, 0.9]) == pytest.approx([0.09, 0.04, 0.09, 0.9])


@pytest.mark.parametrize("values", [2, 4, 1000])
def test_the_rank_sum_test_is_exact_with_ties(values):
    every_split = scipy.stats.PermutationMethod(n_resamples=np.inf)
    for ours, theirs in np.random.default_rng(0).integers(values, size=(5, 2, 5)):
        oracle = scipy.stats.mannwhitneyu(ours, theirs, method=every_split).pvalue
        assert statistics.rank_sum_p_value(ours, theirs) == pytest.approx(oracle)


def scored(*variants, findings=()):
    """A study without curves, whose last variant has the findings in every run."""
    trials = {
        f"v{index}": [
            RunResult(score, [], [], list(findings) * (scores is variants[-1])) for score in scores
        ]
        for index, scores in enumerate(variants)
    }
    return Study("Task", {}, list(range(len(variants[0]))), trials)


def names_a_winner(study):
    return any(" above " in line or " below " in line for line in study.conclusions)


@pytest.mark.parametrize("scores", [range(10), [0, 1, 2, 3] + [500] * 6, [0] * 5 + [1] * 5])
def test_of_all_the_ways_that_luck_may_share_out_scores_few_name_a_winner(scores):
    named = [
        names_a_winner(
            scored(
                *(
                    [s for i, s in enumerate(scores) if (i in half) == side]
                    for side in (True, False)
                )
            )
        )
        for half in itertools.combinations(range(10), 5)
    ]
    assert 0 < np.mean(named) <= 0.05


def test_more_variants_give_luck_no_more_winners():
    draws = np.random.default_rng(0).normal(size=(300, 5, 5))
    assert np.mean([names_a_winner(scored(*each.tolist())) for each in draws]) <= 0.05
    crowd = scored(*(range(10 * index, 10 * index + 5) for index in range(8)))
    assert "among 8 variants may be luck. Use at least 6" in crowd.conclusions[0]
    assert not crowd.as_json()["enough_seeds"]


def test_intervals_hold_the_truth_at_five_seeds():
    draws = np.random.default_rng(0).exponential(size=(3000, 5))
    truth = scipy.stats.expon.expect(lb=np.log(4 / 3), ub=np.log(4), conditional=True)
    _, low, high = np.hstack([statistics.typical(each) for each in np.split(draws, 10)])
    assert np.mean((low <= truth) & (truth <= high)) >= 0.92
    sweep = scored(range(5), range(10, 15)).rows[1].improvement
    assert (sweep.value, sweep.low) == (1, pytest.approx(0.57, abs=0.01))


def test_a_variant_that_hacked_the_reward_is_no_winner():
    study = scored(range(5), range(10, 15), findings=["reward-hacking"])
    study.write("page.html")
    tuning = Tuning(
        {},
        replace(study, runs=dict(zip(["defaults", "tuned"], study.runs.values(), strict=True))),
        {},
        None,
    )
    for text in (str(study), str(study.as_json()), Path("page.html").read_text(), str(tuning)):
        assert "names no winner" in text
        assert "hacked the reward in 5 of 5 runs" in text
    assert not tuning.confirmed
    assert str(tuning).endswith("and hacked the reward in 5 of 5 runs.")


def test_grave_findings_reach_the_conclusions_however_few_the_seeds():
    diverged = scored(range(5), range(10, 15), findings=["divergence", "one-action"])
    assert diverged.conclusions == ["“v1” ends above “v0”.", "“v1” diverged in 5 of 5 runs."]
    found = qwell.compare(
        "qwell/Warehouse-v0", {"near": {"gamma": 0.5}, "far": {}}, 1, goal="parcels", steps=20_000
    )
    assert "“far” hacked the reward in 1 of 1 runs." in found.conclusions


def test_a_tuning_killed_while_it_wrote_its_journal_goes_on():
    def tune(trials):
        given = {"algo": "q-learning", "steps": 2000, "seeds": 1, "confirm_seeds": 1}
        return qwell.tune(CORRIDOR, trials, out="tuning", progress=False, **given)

    tune(2)
    journal = Path("tuning/trials.jsonl")
    whole = journal.read_bytes()
    journal.write_bytes(whole + whole.splitlines()[-1][:30])
    Path(f"{journal}.lock").symlink_to(journal)  # as Optuna leaves it: relative, and so dangling
    assert tune(3).trials["complete"] == 3
    assert journal.read_bytes().startswith(whole)
    journal.write_bytes(b"{\n" + whole)
    with pytest.raises(qwell.InputError, match=r"trials\.jsonl is damaged"):
        tune(3)


def replace_in(file, old, new):
    text = Path(file).read_text()
    assert old in text
    Path(file).write_text(text.replace(old, new))


def test_a_study_of_format_2_goes_on_as_it_began(monkeypatch):
    def compare(seeds, a, **settings):
        variants = {"a": a, "b": {"algo": "q-learning"}}
        qwell.compare(CORRIDOR, variants, seeds, steps=2000, out="old", progress=False, **settings)

    with monkeypatch.context() as then:
        then.setitem(PRESETS["q-learning"].settings, "learning_rate", 0.3)
        compare(1, {"learner": "linear"})
    replace_in("old/study.json", '"learner": "linear"', '"n_step": 1')  # which chose the learner
    replace_in("old/study.json", '"format_version": 3', '"format_version": 2')
    for seeds in (2, 3):
        compare(seeds, {"n_step": 1, "clip_norm": None}, trace_decay=None)
    for variant in "ab":
        first, last = (read_settings(f"old/{variant}/seed-{seed}/config.toml") for seed in (0, 2))
        assert first | {"seed": 2} == last


def test_a_tuning_of_format_2_goes_on_with_or_without_a_setting_that_had_no_effect():
    def tune(trials, **settings):
        given = {"algo": "q-learning", "steps": 2000, "seeds": 1, "confirm_seeds": 1} | settings
        return qwell.tune(CORRIDOR, trials, out="old", progress=False, **given)

    tune(1)
    replace_in("old/trials.jsonl", '"steps":2000', '"steps":2000,"epsilon_factor":0.9')
    replace_in("old/trials.jsonl", ',"format_version":3', "")
    replace_in("old/confirmation-1/study.json", '"steps"', '"epsilon_factor": 0.9, "steps"')
    replace_in("old/best.toml", "format_version = 3", "format_version = 2\nepsilon_factor = 0.9")
    assert qwell.train(config="old/best.toml", progress=False).steps == 2000
    assert tune(1, epsilon_factor=0.9, trace_decay=None).trials["complete"] == 1
    assert tune(2).trials["complete"] == 2
    with pytest.raises(qwell.InputError, match=r"epsilon_factor=0\.9, not 0\.5"):
        tune(3, epsilon_factor=0.5)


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

    def start_run(env, given, out, monitoring):
        def stop(progress):
            if len(started) == 3 and progress.step > 1200:
                raise KeyboardInterrupt

        started.append((given["algo"], given["seed"]))
        return running.start_run(env, given, out, monitoring._replace(callback=stop))

    monkeypatch.setattr(jobs, "start_run", start_run)
    with pytest.raises(KeyboardInterrupt, match="same command"):
        qwell.compare(CORRIDOR, ALGOS, 2, out=tmp_path, **settings)
    assert "1 seed each" in qwell.write_report(tmp_path).file.read_text()
    assert qwell.compare(CORRIDOR, ALGOS, 2, out=tmp_path, **settings).runs == whole.runs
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
