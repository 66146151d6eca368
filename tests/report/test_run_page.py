import re
from pathlib import Path

from report_helpers import page_of

from qwell.report.evidence import RunResults
from qwell.report.run_page import Run, write_runs
from qwell.score import ScoreSummary


def test_a_long_log_makes_a_small_page(tmp_path):
    row = dict.fromkeys(("return", "eval_return", "loss", "value", "epsilon"), 1.0)
    history = [row | {"step": step} for step in range(0, 10_000_000, 2000)]
    write_runs([Run("long", {}, history, RunResults())], tmp_path / "a.html")
    assert (tmp_path / "a.html").stat().st_size < 100_000


def test_a_chart_or_a_section_with_no_data_is_left_out():
    write_runs([Run("a", {}, [{"step": 1, "loss": 2.0}], RunResults())], Path("report.html"))
    assert re.findall("<h[23]>(.*?)</h", page_of(".")) == ["How it learnt", "Loss"]


def test_only_the_best_three_constant_policies_are_listed():
    baselines = [ScoreSummary(f"always {mean}", mean, mean, mean, 20) for mean in range(5)]
    evidence = RunResults(score=ScoreSummary("agent", 9, 9, 9, 20), baselines=baselines)
    write_runs([Run("a", {}, [], evidence)], Path("report.html"))
    assert re.findall(r"<td>always (\d)", page_of(".")) == ["2", "3", "4"]
