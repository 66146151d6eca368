import subprocess
import sys

import pytest
import simulators
from report_helpers import CORRIDOR, TABLE, corridor_run
from simulators import Counted, Gamble, Simulator

import qwell
from qwell.report.evidence import RunResults


@pytest.fixture
def trained(tmp_path):
    return corridor_run(tmp_path)


def test_training_stores_the_known_answers(trained):
    evidence = RunResults.read(trained)
    means = {each.name: each.mean for each in evidence.summaries}
    assert (means["agent"], means["always 0"], means["always 1"]) == (1, 0, 1)
    assert evidence.maps[-1].values[:5] == pytest.approx([0.6561, 0.729, 0.81, 0.9, 1])
    assert evidence.maps[-1].actions[:5] == [1] * 5
    assert evidence.errors[-1].everywhere < 1e-5
    assert evidence.predicted == pytest.approx(evidence.realised, abs=1e-5)
    assert (evidence.action_shares, evidence.coverage) == ([0, 1], ("were tried", 10, 12))
    page = (trained / "report.html").read_text()
    for title in ("At play", "Error against the exact values", "Exploration", "The table"):
        assert title in page


def test_a_report_does_not_change_the_run(trained, tmp_path):
    qwell.train(CORRIDOR, steps=4000, gamma=0.9, out=tmp_path / "run", report=False)
    assert not (tmp_path / "run/report.html").exists()
    assert (tmp_path / "run/metrics.jsonl").read_text() == (trained / "metrics.jsonl").read_text()


def test_training_with_no_folder_imports_nothing_for_pages():
    code = "import qwell, sys; qwell.train('CartPole-v1', steps=500); print(*sys.modules)"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert not {"jinja2", "PIL", "pygame", "imageio_ffmpeg"} & set(done.stdout.split())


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
