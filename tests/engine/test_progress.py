import io
import sys

from probes import Fork, training_of
from training.helpers import TABLE

from qwell.engine.progress import ProgressBar
from qwell.training.evaluating import PeriodicEvaluation


def test_a_terminal_is_shown_the_steps_the_return_and_epsilon(monkeypatch):
    monkeypatch.setattr(sys, "stderr", terminal := io.StringIO())
    monkeypatch.setattr(terminal, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    training = training_of(Fork, **TABLE)
    with ProgressBar(training, PeriodicEvaluation(training), []) as bar:
        bar.after_iteration({"return": 12.5, "epsilon": 0.25})
        bar.on_rollout(4000)
    assert "4,000 steps  return 12.5  ε 0.25" in terminal.getvalue()


def test_nothing_is_written_to_a_file(capfd):
    training = training_of(Fork, **TABLE)
    with ProgressBar(training, PeriodicEvaluation(training), []) as bar:
        bar.on_rollout(4000)
    assert capfd.readouterr() == ("", "")
