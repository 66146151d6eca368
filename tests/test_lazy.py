import gc
import sys
from pathlib import Path

import pytest

from qwell import lazy


def test_a_module_is_imported_when_one_of_its_names_is_first_used(monkeypatch, tmp_path):
    Path("toolbox").mkdir()
    Path("toolbox/saws.py").write_text("hacksaw, jigsaw = 1, 2\n")
    monkeypatch.syspath_prepend(tmp_path)
    names, find = lazy.exports("toolbox", {"saws": "jigsaw hacksaw", "": "saws"})
    assert names == ["hacksaw", "jigsaw", "saws"]
    assert "toolbox.saws" not in sys.modules
    assert find("jigsaw") == 2
    assert find("saws") is sys.modules["toolbox.saws"]
    with pytest.raises(AttributeError, match="module 'toolbox' has no attribute 'drill'"):
        find("drill")


def test_collection_goes_on_after_a_pause_only_if_it_ran_before():
    with lazy.collection_paused():
        with lazy.collection_paused():
            assert not gc.isenabled()
        assert not gc.isenabled()
    assert gc.isenabled()
    with pytest.raises(ImportError), lazy.collection_paused():
        raise ImportError
    assert gc.isenabled()
