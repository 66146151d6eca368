import pytest
from report_helpers import corridor_run

import qwell
from qwell.findings import Finding
from qwell.report.evidence import EVIDENCE_FILE, RunResults
from qwell.score import Lead, ScoreSummary
from qwell.storage import tensors


@pytest.fixture
def run(tmp_path):
    return corridor_run(tmp_path)


def test_resuming_keeps_the_earlier_maps(run):
    first = RunResults.read(run).maps[0].step
    qwell.resume(run, steps=8000)
    steps = [each.step for each in RunResults.read(run).maps]
    assert (steps[0], steps[-1]) == (first, 8000)


def test_what_is_saved_is_read_back(tmp_path):
    baseline = ScoreSummary("random", 1, 0, 2, 20, lead=Lead(3, 2, 4))
    evidence = RunResults(steps=5, baselines=[baseline], findings=[Finding("a", "b")], clip=b"GIF")
    evidence.save(tmp_path)
    assert RunResults.read(tmp_path) == evidence
    assert RunResults.read(tmp_path).baselines[0].lead.low == 2


def test_an_earlier_formats_baselines_are_given_leads(tmp_path):
    ours = {"name": "agent", "mean": 10, "low": 9, "high": 11, "episodes": 20}
    theirs = {"name": "random", "mean": 2, "low": 1, "high": 3, "episodes": 20}
    record = {"score": ours, "rivals": [ours, theirs]}
    tensors.write(tmp_path / EVIDENCE_FILE, "evidence", {}, record)
    assert [each.lead for each in RunResults.read(tmp_path).baselines] == [(8, 6, 10)]
