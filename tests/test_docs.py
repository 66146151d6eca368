"""The manual must match the product."""

import inspect
import re
import shlex
import shutil
from pathlib import Path

import pytest

import qwell
from qwell.cli.parser import build_parser, parse
from qwell.config import FIELDS
from qwell.presets import PRESETS

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def test_every_setting_and_preset_is_documented():
    settings, algorithms = (
        (ROOT / "docs" / name).read_text() for name in ("settings.md", "algorithms.md")
    )
    assert re.findall(r"^\| `(\w+)` \|", settings, re.MULTILINE) == list(FIELDS)
    for name, field in FIELDS.items():
        (row,) = re.findall(rf"^\| `{name}` \|.*", settings, re.MULTILINE)
        assert [each.text for each in field.metadata["needs"] if each.text not in row] == []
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


def test_the_reference_has_every_command_flag_and_function():
    page = (ROOT / "docs" / "reference.md").read_text()
    (commands,) = (each.choices for each in build_parser()._actions if each.choices)
    for name, command in commands.items():
        (row,) = re.findall(rf"^\| `qwell {name}\b.*", page, re.MULTILINE)
        own = (each for each in command._actions if each.dest not in (*FIELDS, "help", "json"))
        assert [flag for each in own for flag in each.option_strings if flag not in row] == []
    for name in qwell.__all__:
        assert f"`{name}" in page
        if inspect.isfunction(function := getattr(qwell, name)):
            listed = re.findall(r"\w+", re.search(rf"`{name}\((.*?)\)`", page)[1])
            assert listed == list(inspect.signature(function).parameters)
