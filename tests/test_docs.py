"""The manual must match the product."""

import re
import runpy
import shlex
import shutil
from pathlib import Path

import pytest

import qwell
from qwell.cli.parser import parse
from qwell.presets import PRESETS

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def test_the_generated_pages_are_up_to_date():
    for path, text in runpy.run_path(str(ROOT / "docs" / "generate.py"))["pages"]():
        assert path.read_text() == text, "Run python docs/generate.py"


def test_every_public_name_and_preset_is_documented():
    reference, algorithms = (
        (ROOT / "docs" / name).read_text() for name in ("reference.md", "algorithms.md")
    )
    assert [name for name in qwell.__all__ if not re.search(rf"[`.]{name}\b", reference)] == []
    assert [name for name in PRESETS if f"`{name}`" not in algorithms] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def blocks_of(page):
    return re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def commands_in(block):
    return [shlex.split(line, comments=True) for line in re.findall(r"^qwell (.*)", block, re.M)]


@pytest.mark.parametrize("page", [page for page in PAGES if blocks_of(page)], ids=lambda x: x.name)
@pytest.mark.usefixtures("one_core")
def test_the_commands_and_code_run(cli, page):
    shutil.copytree(ROOT / "examples", "examples")
    printed = ""
    for language, block in blocks_of(page):
        assert language in ("python", "sh", "console", "text", "csv")
        if language == "python":
            exec(block, {})
        if language == "text" and page.name == "tutorial.md":
            assert block in printed
        for words in commands_in(block):
            parse(words)
            if language == "sh":
                status, printed, errors = cli("", *words)
                assert status == 0, errors
