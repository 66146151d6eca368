import pytest
import simulators
from report_helpers import ROOMS, page_of
from simulators import Savings

import qwell
from qwell.api import reporting
from qwell.findings import Finding
from qwell.report.evidence import RunResults
from qwell.report.verdict import verdict
from qwell.score import Lead, ScoreSummary


@pytest.mark.parametrize(
    ("baseline", "threshold", "words"),
    [
        (1, None, "beats every simple policy tried."),
        (9.5, None, "not clearly better than random"),
        (20, None, "worse than random"),
        (1, 8, "agent reaches the task's threshold of 8"),
        (1, 15, "falls short"),
    ],
)
def test_verdicts(baseline, threshold, words):
    ours, theirs = (
        ScoreSummary("agent", 10, 9, 11, 20),
        ScoreSummary(
            "random",
            baseline,
            baseline - 1,
            baseline + 1,
            20,
            lead=Lead(10 - baseline, 8 - baseline, 12 - baseline),
        ),
    )
    assert (
        words in verdict(RunResults(score=ours, baselines=[theirs], threshold=threshold)).sentence
    )


def test_the_most_serious_finding_decides():
    findings = [Finding(kind, "") for kind in ("collapse", "divergence", "reward-hacking")]
    assert verdict(RunResults(findings=findings)) == (
        "bad",
        "The agent has probably found a loophole in the reward.",
    )


def test_an_agent_worse_than_a_constant_is_called_worse_everywhere(cli):
    source = f"{simulators.__file__}:Savings"
    trained = cli(f"train {source} --gamma 0.5 --steps 6000 --out run --json").json
    assert trained["verdict"].startswith("The agent does worse than “always 1”: 22 against 60")
    assert (trained["best_baseline"]["name"], trained["best_baseline"]["mean"]) == ("always 1", 60)
    assert "gamma" in trained["findings"][0]["message"]
    assert trained["verdict"] in page_of("run")
    assert qwell.load("run").verdict == trained["verdict"]
    assert qwell.train(Savings, gamma=0.5, steps=6000).verdict == trained["verdict"]
    shown = cli(f"resume run --env {source} --no-report").out
    assert trained["verdict"] in shown
    assert "The best simple policy, “always 1”: 60" in shown


def test_a_fit_has_a_verdict(cli):
    qwell.evaluate(lambda seen: 0, "qwell/Corridor-v0", 1, record="log.csv")
    assert cli("fit log.csv --json").json["verdict"] == qwell.fit("log.csv").verdict
    assert "worse than" in qwell.fit("log.csv", env="qwell/Corridor-v0").verdict


def test_an_optimal_table_is_shown_and_called_optimal_though_wandering_pays_more(cli, monkeypatch):
    monkeypatch.setattr(reporting, "BASELINE_STEPS", 6000)
    shown = cli(f"train {ROOMS} --gamma 0.8 --algo q-learning --steps 4000 --out run").out
    assert ["4", "5", "64", "·", "·", "65", "·", "100"] in map(str.split, shown.splitlines())
    assert "optimal" in cli("report run --json").json["runs"][0]["verdict"]
    states, values = qwell.load("run").q_table()
    assert (states.ravel().tolist(), values[1, 5]) == (list(range(6)), pytest.approx(100))


def test_the_optimal_taxi_is_called_optimal(monkeypatch):
    monkeypatch.setattr(reporting, "BASELINE_STEPS", 6000)
    qwell.solve("Taxi-v4", out="run")
    qwell.write_report("run", seed=1)
    assert "every action watched was optimal" in page_of("run")
