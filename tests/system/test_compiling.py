"""Qwell's disk cache and Ctrl-C, around a compilation."""

import os
import signal
import subprocess
import sys
import warnings

import jax
import numpy as np
import platformdirs
import pytest
from jax.experimental.compilation_cache import compilation_cache

from qwell.system import compiling, programs, runtime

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
