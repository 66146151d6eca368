import shutil
import subprocess
import sys
import types

import numpy as np
import page_tasks
import pytest
from page_tasks import BrokenBrush, Line, Painted, refusal, run_json
from PIL import Image

import qwell
from qwell.report import charts
from qwell.report.evidence import Evidence
from qwell.report.run_page import Run, write_runs
from qwell.report.verdict import verdict
from qwell.score import Lead, Standing

CORRIDOR = "qwell/Corridor-v0"


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained") / "corridor"
    qwell.train(CORRIDOR, steps=4000, gamma=0.9, out=folder)
    return folder


@pytest.fixture
def run(trained, tmp_path):
    return shutil.copytree(trained, tmp_path / "corridor")


def test_training_stores_the_known_answers(trained):
    evidence = Evidence.read(trained)
    rivals = {each.name: each.mean for each in evidence.standings}
    assert (rivals["agent"], rivals["always 0"], rivals["always 1"]) == (1, 0, 1)
    assert evidence.maps[-1].values[:5] == pytest.approx([0.6561, 0.729, 0.81, 0.9, 1])
    assert evidence.maps[-1].actions[:5] == [1] * 5
    assert evidence.errors[-1].everywhere < 1e-5
    assert evidence.predicted == pytest.approx(evidence.realised, abs=1e-5)
    assert (evidence.action_shares, evidence.coverage) == ([0, 1], ("were tried", 10, 12))
    page = (trained / "report.html").read_text()
    for title in ("At play", "Error against the exact values", "Exploration", "The table"):
        assert title in page


def test_a_rule_plays_the_same_episodes(tmp_path, capfd):
    qwell.solve("FrozenLake-v1", out=tmp_path / "run")
    rule = f"{page_tasks.__file__}:go_right"
    (shown,) = run_json(capfd, "report", tmp_path / "run", "--rule", rule)["runs"]
    means = {each["name"]: each["mean"] for each in shown["baselines"]}
    assert 0 < means["your rule"] == means["always 1"] < 0.5 < means["agent"]
    assert shown["findings"] == []


def test_a_strangers_code_is_not_imported(tmp_path, capfd):
    source, marker = tmp_path / "theirs.py", tmp_path / "imported"
    source.write_text("from page_tasks import Painted\n")
    qwell.train(f"{source}:Painted", steps=2000, out=tmp_path / "run")
    source.write_text(f"open({str(marker)!r}, 'w').close()\nfrom page_tasks import Painted\n")
    (shown,) = run_json(capfd, "report", tmp_path / "run")["runs"]
    assert "--env" in shown["note"]
    assert shown["mean_return"] == 5
    assert "At play" in (tmp_path / "run/report.html").read_text()
    assert "--env" in refusal(capfd, "watch", tmp_path / "run", "--to", tmp_path / "a.gif")
    assert not marker.exists()
    (shown,) = run_json(capfd, "report", tmp_path / "run", "--env", f"{source}:Painted")["runs"]
    assert (shown["note"], marker.exists()) == ("", True)


def test_a_goal_can_be_audited_afterwards(tmp_path):
    qwell.solve("qwell/Warehouse-v0", out=tmp_path / "run")
    (shown,) = qwell.write_report(tmp_path / "run", goal="parcels").runs
    assert [finding.kind for finding in shown.evidence.findings] == ["reward-hacking"]


@pytest.mark.parametrize("env", [Line, BrokenBrush])
def test_no_picture_only_leaves_the_clip_out(env, tmp_path):
    qwell.train(env, steps=2000, out=tmp_path / "run")
    page = (tmp_path / "run/report.html").read_text()
    assert "always 1" in page
    assert "At play" not in page


def test_an_instance_is_filmed_and_left_as_it_was(tmp_path):
    qwell.train(env := Painted(), steps=1000, out=tmp_path / "run")
    assert Evidence.read(tmp_path / "run").clip.startswith(b"GIF")
    assert env.render_mode is None


@pytest.mark.parametrize("algo", ["lspi", "fitted-q"])
def test_batch_methods_are_reported(algo, tmp_path):
    qwell.train(CORRIDOR, algo=algo, steps=500, gamma=0.5, out=tmp_path / "run")
    assert "always 0" in (tmp_path / "run/report.html").read_text()
    assert qwell.write_report(tmp_path / "run").runs[0].evidence.score.mean == 1


def test_a_fit_is_reported_with_or_without_an_environment(run, tmp_path):
    qwell.evaluate(run, episodes=20, record=tmp_path / "log.csv")
    qwell.fit(tmp_path / "log.csv", out=tmp_path / "fit")
    assert "thin-coverage" in (tmp_path / "fit/report.html").read_text()
    assert "names no environment" in qwell.write_report(tmp_path / "fit").runs[0].note
    assert qwell.write_report(tmp_path / "fit", env=CORRIDOR).runs[0].evidence.score.mean == 1


def test_resuming_keeps_the_earlier_maps(run):
    first = Evidence.read(run).maps[0].step
    qwell.resume(run, steps=8000)
    steps = [each.step for each in Evidence.read(run).maps]
    assert (steps[0], steps[-1]) == (first, 8000)


def test_a_report_does_not_change_the_run(trained, tmp_path):
    qwell.train(CORRIDOR, steps=4000, gamma=0.9, out=tmp_path / "run", report=False)
    assert not (tmp_path / "run/report.html").exists()
    assert (tmp_path / "run/metrics.jsonl").read_text() == (trained / "metrics.jsonl").read_text()


def test_bad_input(run, tmp_path, capfd):
    assert "not a run folder" in refusal(capfd, "report", tmp_path / "nothing")
    assert "ends in .html" in refusal(capfd, "report", run, "--to", run / "agent.safetensors")
    assert ".gif or .mp4" in refusal(capfd, "watch", run, "--to", tmp_path / "a.avi")
    assert "episodes" in refusal(capfd, "watch", run, "--episodes", "0")
    (run / "evidence.safetensors").write_bytes(b"broken")
    assert "damaged" in refusal(capfd, "report", run)


def test_watching_to_files(run, tmp_path, capfd):
    imageio_ffmpeg = pytest.importorskip("imageio_ffmpeg")

    assert run_json(capfd, "watch", run, "--to", tmp_path / "a.gif")["mean_return"] == 1
    with Image.open(tmp_path / "a.gif") as clip:
        assert clip.n_frames == 6  # five steps, and where they ended
        assert clip.width > 6 * 64
    qwell.watch(run, to=tmp_path / "a.mp4", episodes=2)
    assert imageio_ffmpeg.count_frames_and_secs(tmp_path / "a.mp4")[0] == 12


def test_watching_in_a_window(run, monkeypatch):
    import pygame

    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    monkeypatch.setattr("qwell.report.clips.frame_rate", lambda task: 1000)
    assert qwell.watch(run).mean == 1
    monkeypatch.setattr(pygame.event, "get", lambda: [pygame.event.Event(pygame.QUIT)])
    assert qwell.watch(run) is None


@pytest.mark.parametrize(
    ("rival", "threshold", "words"),
    [
        (1, None, "beats every simple policy tried."),
        (9.5, None, "not clearly better than random"),
        (20, None, "worse than random"),
        (1, 8, "agent reaches the task's threshold of 8"),
        (1, 15, "falls short"),
    ],
)
def test_verdicts(rival, threshold, words):
    ours, theirs = (
        Standing("agent", 10, 9, 11, 20),
        Standing(
            "random", rival, rival - 1, rival + 1, 20, lead=Lead(10 - rival, 8 - rival, 12 - rival)
        ),
    )
    assert words in verdict(Evidence(score=ours, baselines=[theirs], threshold=threshold))[1]


def test_a_long_log_makes_a_small_page(tmp_path):
    row = dict.fromkeys(("return", "eval_return", "loss", "value", "epsilon"), 1.0)
    history = [row | {"step": step} for step in range(0, 10_000_000, 2000)]
    write_runs([Run("long", {}, history, Evidence())], tmp_path / "a.html")
    assert (tmp_path / "a.html").stat().st_size < 100_000


@pytest.mark.parametrize("values", [[0, 0], [1e-30, 1e30], [np.nan, 1], [-np.inf, np.inf], [5]])
def test_charts_take_any_numbers(values):
    assert "nan" not in charts.plot([charts.Series("x", range(len(values)), values)], log=True)


def test_a_notebook_gets_a_live_curve_and_rich_results(monkeypatch):
    import IPython.display

    shown = []
    handle = types.SimpleNamespace(update=lambda bundle, raw: shown.append(bundle["text/html"]))
    monkeypatch.setattr(IPython, "get_ipython", lambda: types.SimpleNamespace(kernel=object()))
    monkeypatch.setattr(IPython.display, "display", lambda *_, **__: handle)
    agent = qwell.train(Line, steps=2000)
    assert "2,000 steps" not in shown[0]
    assert "2,000 steps" in shown[-1]
    assert "<polyline" in shown[-1]
    assert "&lt;page_tasks:Line&gt;" in agent._repr_html_()
    assert "100.0%" in agent.score._repr_html_()


def test_training_with_no_folder_imports_nothing_for_pages():
    code = "import qwell, sys; qwell.train('CartPole-v1', steps=500); print(*sys.modules)"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert not {"jinja2", "PIL", "pygame", "imageio_ffmpeg"} & set(done.stdout.split())
