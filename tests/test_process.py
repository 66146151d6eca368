"""What Qwell does to the process that it runs in, and what the machine allows it."""

import os
import signal
import subprocess
import sys
import time
import warnings
from pathlib import Path

import filelock
import jax
import numpy as np
import platformdirs
import pytest
from jax.experimental.compilation_cache import compilation_cache

import qwell
from qwell.engine.jobs import Job, run_job
from qwell.parallel import pickling
from qwell.parallel.pool import Pool
from qwell.system import compiling, machine, programs, runtime

USERS_SCRIPT = """
import os, sys, jax
before = jax.config.values, dict(os.environ)
import qwell
qwell.train("qwell/Corridor-v0", algo="q-learning", steps=200, progress=False).save("a.safetensors")
qwell.load("a.safetensors").act(0)
assert {name: jax.config.values[name] for name in before[0]} == before[0]
assert dict(os.environ) == before[1]

def users_own(x):
    return x + 1

jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
jax.jit(users_own)(1.0)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="XDG_CACHE_HOME moves the cache only there")
def test_the_users_jax_settings_and_programs_are_left_alone(tmp_path):
    variables = {name: value for name, value in os.environ.items() if "CACHE" not in name}
    variables["XDG_CACHE_HOME"] = str(tmp_path)
    subprocess.run([sys.executable, "-c", USERS_SCRIPT], env=variables, check=True)
    entries = os.listdir("qwell/compiled")
    assert entries
    assert not [name for name in entries if "users_own" in name]


@pytest.fixture
def cache(tmp_path, monkeypatch):
    """Qwell's own folder, as for a user who has chosen none."""
    monkeypatch.setattr(platformdirs, "user_cache_path", lambda name: tmp_path / name)
    with runtime.jax_options(jax_compilation_cache_dir=None, jax_enable_compilation_cache=True):
        compilation_cache.reset_cache()
        yield tmp_path / "qwell" / "compiled"
    compilation_cache.reset_cache()


def compile_anew(factor=2):
    assert programs.jit(lambda x: factor * x)(np.float32(1)) == factor


def test_a_cut_cache_entry_heals(cache):
    compile_anew()
    (entry,) = cache.iterdir()
    entry.write_bytes(entry.read_bytes()[:100])
    with pytest.warns(UserWarning, match="compilation cache"):
        compile_anew()
    with warnings.catch_warnings(action="error"):
        compile_anew()
        written = entry.stat().st_mtime_ns
        compile_anew()
    assert entry.stat().st_mtime_ns == written


def test_the_cache_keeps_the_most_recent_of_qwells_programs_that_fit(cache, monkeypatch):
    compile_anew(2)
    (oldest,) = cache.iterdir()
    os.utime(oldest, (0, 0))
    (cache / "jit_users_own-0-cache").write_bytes(b"left by an earlier release")
    monkeypatch.setattr(compiling, "MAX_CACHE_BYTES", 2.5 * oldest.stat().st_size)
    compile_anew(3)
    assert (len(os.listdir(cache)), oldest.exists()) == (2, True)
    compile_anew(4)
    assert (len(os.listdir(cache)), oldest.exists()) == (2, False)


def test_the_user_may_choose_the_cache_or_turn_it_off(cache):
    with runtime.jax_options(jax_enable_compilation_cache=False):
        compile_anew()
    compilation_cache.reset_cache()
    own = {"jax_compilation_cache_dir": "own", "jax_persistent_cache_min_compile_time_secs": 0}
    with runtime.jax_options(**own):
        compile_anew()
    assert (len(os.listdir("own")), cache.exists()) == (1, False)


def test_a_cache_folder_that_cannot_be_made_is_done_without(cache):
    cache.parent.touch()
    with warnings.catch_warnings(action="error"):
        compile_anew()


def test_ctrl_c_acts_once_the_compilation_is_over(cache):
    def press(event, **details):
        if event.endswith("compile_requests_use_cache"):
            signal.raise_signal(signal.SIGINT)

    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    jax.monitoring.register_event_listener(press)
    try:
        with pytest.raises(KeyboardInterrupt):
            compile_anew()
    finally:
        jax.monitoring.unregister_event_listener(press)
        handler = signal.signal(signal.SIGINT, before)
    assert len(os.listdir(cache)) == 1
    assert (handler, jax.config.jax_compilation_cache_dir) == (signal.default_int_handler, None)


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
        ((_, parent),) = pool.map([pickling.pack(os.getppid, [], afar=False)])
        assert isinstance(parent, int)
        assert parent != os.getpid()
        pool.map([pickling.pack(save_when_stopped, [], afar=False)])
        deadline = time.monotonic() + 60
        while not Path("started").exists() and time.monotonic() < deadline:
            time.sleep(0.02)
    finally:
        pool.close()
    assert Path("saved").exists()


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


VERSION_1 = {
    "self": "4:memory:/docker/abc\n2:cpu,cpuacct:/docker/abc\n0::/\n",
    "cpu/cpu.cfs_quota_us": "250000",
    "cpu/cpu.cfs_period_us": "100000",
    "memory/memory.limit_in_bytes": "900000000",
    "memory/memory.usage_in_bytes": "700000000",
    "memory/memory.stat": "inactive_file 1\ntotal_inactive_file 100000000\n",
}
VERSION_2 = {
    "self": "0::/pod/job\n",
    "pod/job/cpu.max": "max 100000",
    "pod/job/memory.max": "max",
    "pod/cpu.max": "250000 100000",
    "pod/memory.max": "900000000",
    "pod/memory.current": "700000000",
    "pod/memory.stat": "anon 5\ninactive_file 100000000\n",
}
UNLIMITED = VERSION_1 | {"cpu/cpu.cfs_quota_us": "-1", "memory/memory.limit_in_bytes": str(2**63)}


@pytest.mark.parametrize(("files", "cores"), [(VERSION_1, 3), (VERSION_2, 3), (UNLIMITED, 64)])
def test_a_containers_quotas_are_kept(files, cores, tmp_path, monkeypatch):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
    monkeypatch.setattr(machine, "MOUNT", tmp_path)
    monkeypatch.setattr(machine, "MEMBERSHIP", tmp_path / "self")
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: range(64), raising=False)
    monkeypatch.delenv("QWELL_CORES", raising=False)
    assert machine.usable_cores() == cores
    if files is UNLIMITED:
        assert machine.available_bytes() > 300_000_000
        return
    with pytest.raises(qwell.InputError, match=r"0\.3 GB is free"):
        qwell.train("CartPole-v1", algo="dqn", replay_size=20_000_000, steps=20_000_000)
