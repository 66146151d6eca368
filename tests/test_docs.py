"""The manual must match the product."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

from qwell.config import FIELDS
from qwell.presets import PRESETS

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def test_every_setting_and_preset_is_documented():
    settings, algorithms = (
        (ROOT / "docs" / name).read_text() for name in ("settings.md", "algorithms.md")
    )
    assert re.findall(r"^\| `(\w+)` \|", settings, re.MULTILINE) == list(FIELDS)
    assert [name for name in PRESETS if f"`{name}`" not in algorithms] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize(
    "name", ["algorithms", "your-environment", "logs", "runs", "memory", "scaling"]
)
@pytest.mark.usefixtures("one_core")
def test_the_commands_and_code_run(cli, name):
    shutil.copytree(ROOT / "examples", "examples")
    blocks = re.findall(
        r"```(sh|python)\n(.*?)```", (ROOT / "docs" / f"{name}.md").read_text(), re.DOTALL
    )
    assert blocks
    for language, block in blocks:
        if language == "python":
            exec(block, {})
        for line in re.findall(r"^qwell (.*)", block, re.MULTILINE) if language == "sh" else ():
            ran = cli("", *shlex.split(line, comments=True))
            assert ran.status == 0, ran.err
