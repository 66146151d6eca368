"""Renders the HTML templates. Every value is escaped unless it is `Markup`, as charts are."""

import os
from functools import cache
from pathlib import Path
from typing import Any

from qwell.display.charts import number
from qwell.errors import InputError
from qwell.storage.outputs import PAGE, STUDY_RESULTS
from qwell.storage.tensors import FORMAT_VERSION

__all__ = ["destination", "number", "render", "write_page"]


@cache
def _templates() -> Any:
    import jinja2

    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent / "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"number": number, "count": "{:,}".format}
    templates.globals["format_version"] = FORMAT_VERSION
    return templates


def render(template: str, **content: object) -> str:
    return _templates().get_template(template).render(content)


def destination(to: str | os.PathLike[str], *suffixes: str) -> Path:
    """The path for a page or a study's `.csv`. Call it first, so that a refusal wastes no work."""
    path = Path(to)
    if path.suffix.lower() not in suffixes or path.is_dir():
        raise InputError(f"Cannot write {path}. Name a file that ends in {' or '.join(suffixes)}.")
    (STUDY_RESULTS if path.suffix.lower() == ".csv" else PAGE).require_writable(path)
    return path


def write_page(path: Path, template: str, **content: object) -> None:
    text = render(template, **content)
    with PAGE.writing(path) as file:
        file.write_text(text, encoding="utf-8", errors="replace")
