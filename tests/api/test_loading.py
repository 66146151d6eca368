import pytest
from gymnasium import spaces
from probes import Scripted
from report_helpers import corridor_run

import qwell


def test_a_loaded_run_keeps_its_findings_and_new_arguments_join_the_old():
    def paying(pay, steps=1):
        return Scripted(lambda t, a: (0, pay, t == steps, False, {}), spaces.Discrete(1))

    trained = qwell.train(paying, env_args={"pay": 3}, steps=100, out="run")
    loaded = qwell.load("run")
    assert loaded.findings == trained.findings != []
    assert loaded.history == trained.history
    assert qwell.evaluate(loaded, paying, 1, env_args={"steps": 2}).mean == 6


@pytest.fixture
def run(tmp_path):
    return corridor_run(tmp_path)


def test_a_damaged_log_does_not_withhold_the_agent(run):
    (run / "metrics.jsonl").write_text("broken\n")
    agent = qwell.load(run)
    assert (agent.act(0), agent.history) == (1, [])
