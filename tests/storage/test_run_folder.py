import os
from pathlib import Path

import filelock
import pytest

import qwell
from qwell.engine.jobs import Job, run_job
from qwell.storage.run_folder import RunFolder, read_metrics, require_unused, unused_path


def test_a_run_that_starts_again_never_deletes_a_held_lock(monkeypatch):
    settings = {"algo": "q-learning", "steps": 200}
    Path("run/checkpoint").mkdir(parents=True)
    Path("run/config.toml").write_text('algo = "q-learning"\n')
    unlink = os.unlink

    def as_on_windows(path, **options):
        if os.path.basename(path) == ".lock":
            raise PermissionError("The file is being used by another process")
        unlink(path, **options)

    monkeypatch.setattr(os, "unlink", as_on_windows)
    job = Job("qwell/Corridor-v0", settings, Path("run"))
    with filelock.FileLock("run/.lock"), pytest.raises(qwell.InputError, match="Another process"):
        run_job(job)
    assert Path("run/checkpoint").exists()
    assert run_job(job).steps == qwell.load("run").steps >= 200


def test_a_folder_takes_one_writer_and_its_lock_does_not_make_it_used():
    with RunFolder(Path("run")), pytest.raises(qwell.InputError, match="Another process"):
        RunFolder(Path("run"))
    require_unused(Path("run"))
    Path("run/notes.txt").touch()
    with pytest.raises(qwell.InputError, match="never overwritten"):
        require_unused(Path("run"))


def test_a_new_run_is_named_for_its_environment():
    Path("runs/Plant-1").mkdir(parents=True)
    assert unused_path("sims/plant.py:Plant") == Path("runs/Plant-2")


def test_metrics_leave_out_the_version_and_a_line_that_was_cut_short():
    Path("metrics.jsonl").write_text('{"step": 1, "format_version": 3}\n{"step": 2}\n{"st')
    assert read_metrics(Path()) == [{"step": 1}, {"step": 2}]
