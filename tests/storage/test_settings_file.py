from pathlib import Path

import pytest

from qwell import InputError
from qwell.storage.settings_file import read_settings, write_settings

FILE = Path("settings.toml")


def test_settings_come_back_without_the_format_version():
    write_settings(FILE, {"gamma": 0.9, "hidden": [8, 8]})
    assert "format_version" in FILE.read_text()
    assert read_settings(FILE) == {"gamma": 0.9, "hidden": [8, 8]}


def test_names_may_be_written_as_flags_are():
    FILE.write_text("Learning-Rate = 0.1", encoding="utf-8-sig")
    assert read_settings(FILE) == {"learning_rate": 0.1}


@pytest.mark.parametrize(("text", "cause"), [("gamma =", "TOML"), ("format_version=99", "Upgrade")])
def test_a_file_that_cannot_be_read_is_refused(text, cause):
    FILE.write_text(text)
    with pytest.raises(InputError, match=cause):
        read_settings(FILE)
