import contextlib
import importlib
import pickle
import sys
import threading
from functools import cache, partial
from pathlib import Path

import cloudpickle
import pytest

import qwell
from qwell.parallel import pickling
from qwell.parallel.pool import Pool
from qwell.system.processes import WorkerError


def test_work_for_another_machine_carries_the_users_modules(monkeypatch, tmp_path):
    Path("own_rates.py").write_text("def rate():\n    return 7\n")
    monkeypatch.syspath_prepend(tmp_path)
    rate = importlib.import_module("own_rates").rate
    local, remote = (pickling.pack(rate, [], is_remote) for is_remote in (False, True))
    del sys.modules["own_rates"]
    Path("own_rates.py").unlink()
    assert pickling.unpack(remote) == 7
    assert "No module named 'own_rates'" in str(pickle.loads(pickling.run_pickled(local)))
    assert not cloudpickle.list_registry_pickle_by_value()


def test_what_cannot_be_pickled_is_refused():
    with pytest.raises(qwell.InputError, match="cannot be sent to another process"):
        pickling.pack(partial(print, threading.Lock()), [], False)


def test_qwells_errors_come_back_as_they_are_and_others_as_their_traceback():
    def fail(error):
        raise error

    refusal = qwell.InputError("no")
    assert pickling.attempt(fail, refusal) is refusal
    wrapped = pickling.attempt(fail, KeyError("broken"))
    assert isinstance(wrapped, WorkerError)
    assert "Traceback" in str(wrapped)
    assert "KeyError: 'broken'" in str(wrapped)


def test_a_cached_function_of_a_script_reaches_a_worker():
    script = {"__name__": "__main__", "cache": cache}
    exec("@cache\ndef rate():\n    return 7", script)
    with contextlib.closing(Pool([{}])) as pool:
        assert list(pool.map([pickling.pack(script["rate"], [], False)])) == [(0, 7)]
