"""Fills the templates. Everything is escaped unless it is a drawing made here."""

import math
import os
from functools import cache
from pathlib import Path
from typing import Any

from qwell.errors import InputError
from qwell.storage.outputs import PAGE, STUDY_RESULTS
from qwell.storage.tensors import FORMAT_VERSION


def number(value: float | None) -> str:
    if value is None or not math.isfinite(value):
        return "–"
    return (f"{value:,.0f}" if 1e4 <= abs(value) < 1e9 else f"{value:.4g}").replace(
        "-", "−", value < 0
    )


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


def render(template: str, **content: Any) -> str:
    return _templates().get_template(template).render(content)


def destination(to: str | os.PathLike[str], *suffixes: str) -> Path:
    """Where a page or a study's `.csv` goes, checked before the work."""
    path = Path(to)
    if path.suffix.lower() not in suffixes or path.is_dir():
        raise InputError(f"Cannot write {path}. Name a file that ends in {' or '.join(suffixes)}.")
    (STUDY_RESULTS if path.suffix.lower() == ".csv" else PAGE).require_writable(path)
    return path


def write_page(path: Path, template: str, **content: Any) -> None:
    text = render(template, **content)
    with PAGE.writing(path) as file:
        file.write_text(text, encoding="utf-8", errors="replace")
