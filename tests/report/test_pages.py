from pathlib import Path

import pytest

import qwell
from qwell.report import pages


def test_a_page_may_replace_only_another_page():
    pages.write_page(Path("own.html"), "base.html")
    assert pages.destination("own.html", ".html") == Path("own.html")
    Path("notes.html").write_text("<!doctype html><p>Notes")
    with pytest.raises(qwell.InputError, match="already exists"):
        pages.destination("notes.html", ".html")


def test_a_destination_needs_a_suitable_suffix():
    with pytest.raises(qwell.InputError, match=r"ends in \.html or \.csv"):
        pages.destination("page.txt", ".html", ".csv")
