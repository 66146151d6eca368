import os

from qwell.system.variables import environment_variables


def test_variables_are_set_inside_and_restored_afterwards(monkeypatch):
    monkeypatch.setenv("QWELL_OLD", "before")
    with environment_variables({"QWELL_OLD": "a", "QWELL_NEW": "b"}):
        assert (os.environ["QWELL_OLD"], os.environ["QWELL_NEW"]) == ("a", "b")
    assert os.environ["QWELL_OLD"] == "before"
    assert "QWELL_NEW" not in os.environ
