"""Worker processes and their pipes."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from qwell.parallel import pickling
from qwell.parallel.pool import Pool
from qwell.system.processes import Worker, WorkerError


def save_when_stopped():
    stopped = []
    signal.signal(signal.SIGTERM, lambda number, frame: stopped.append(number))
    Path("started").touch()
    while not stopped:
        time.sleep(0.02)
    Path("saved").touch()


def test_workers_behind_a_launcher_work_and_save_when_stopped(tmp_path, monkeypatch):
    """As on Windows: python.exe starts the real Python, and `terminate` ends both at once."""
    launcher = tmp_path / "python"
    launcher.write_text(f'#!/bin/sh\n"{sys.executable}" "$@"\nexit $?\n')
    launcher.chmod(0o755)
    monkeypatch.setattr(sys, "executable", str(launcher))
    monkeypatch.setattr(subprocess.Popen, "terminate", lambda self: os.killpg(self.pid, 9))
    pool = Pool([{}])
    try:
        ((_, parent),) = pool.map([pickling.pack(os.getppid, [], remote=False)])
        assert isinstance(parent, int)
        assert parent != os.getpid()
        pool.map([pickling.pack(save_when_stopped, [], remote=False)])
        deadline = time.monotonic() + 60
        while not Path("started").exists() and time.monotonic() < deadline:
            time.sleep(0.02)
    finally:
        pool.close()
    assert Path("saved").exists()


ECHO = """
from qwell.system.processes import connect_to_parent, send

requests, answers = connect_to_parent()
for request in requests:
    print("Output that is no answer.", flush=True)
    send(answers, 6 // request)
"""


def test_a_worker_answers_whatever_it_prints_and_its_death_is_reported(tmp_path):
    Path("divider.py").write_text(ECHO)
    path = os.pathsep.join([str(tmp_path), os.environ["PYTHONPATH"]])
    worker = Worker("divider", {"PYTHONPATH": path})
    try:
        worker.send(2)
        assert worker.receive("so try again.") == 3
        worker.send(0)
        with pytest.raises(WorkerError, match="exit status 1, so try again"):
            worker.receive("so try again.")
    finally:
        worker.close(1)
