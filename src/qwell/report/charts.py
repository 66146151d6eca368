"""Charts as inline SVG, which needs no script and so shows in mail, print and notebooks."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from markupsafe import Markup, escape

from qwell.report.pages import number
from qwell.types import Array

COLOURS = ("#2563c9", "#d9730d", "#12876f", "#b8407f", "#6f52c4", "#8a6d1d", "#1b9ac2", "#c23b32")
GREY, GRID = "#66707e", "#e4e8ee"
WIDTH, HEIGHT = 400, 230
LEFT, RIGHT, TOP, BOTTOM = 50, 386, 10, 192
MOST_POINTS = 300


class Series(NamedTuple):
    name: str
    x: Array
    y: Array
    colour: str = COLOURS[0]
    style: str = "line"  # or "dashed", or "dots"
    band: tuple[Array, Array] | None = None


def colour(index: int) -> str:
    return COLOURS[index % len(COLOURS)]


def text(x: float, y: float, words: str, anchor: str = "middle", fill: str = GREY) -> str:
    place = f'x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}"'
    return f'<text {place} fill="{fill}">{escape(words)}</text>'


def svg(parts: Sequence[str], label: str, height: float = HEIGHT) -> Markup:
    return Markup(
        f'<svg viewBox="0 0 {WIDTH} {height:.0f}" role="img" aria-label="{escape(label)}" '
        f'font-size="12" font-family="system-ui, sans-serif" style="width:100%;max-width:640px">'
        f"{''.join(parts)}</svg>"
    )


def legend(entries: Sequence[tuple[str, str]]) -> Markup:
    key = Markup(
        '<span style="display:inline-block;margin-right:1em"><b style="color:{}">■</b> {}</span> '
    )
    keys = Markup().join(key.format(shade, name) for name, shade in entries)
    return Markup('<div class="legend" style="font-size:13px">{}</div>').format(keys)


def _short(value: float) -> str:
    for size, mark in ((1e9, ""), (1e6, "M"), (1e3, "k")):
        if abs(value) >= size:
            return f"{number(value / size)}{mark}" if mark else f"{value:.2g}"
    return number(value)


class Scale:
    """From data to the drawing, with round ticks."""

    def __init__(self, data: Array, start: float, end: float, log: bool = False) -> None:
        self._log, self._ends = log, (start, end)
        known = self._raw(data)
        known = known[np.isfinite(known)]
        low, high = (float(known.min()), float(known.max())) if len(known) else (0.0, 1.0)
        flat = high - low <= 6e-3 * abs(high)  # or neighbouring ticks would read alike
        margin = (0.05 * abs(high) or 1.0) if flat else 0.03 * (high - low)
        self._range = (low - margin, high + margin)

    def _raw(self, data: Array) -> Array:
        data = np.asarray(data, float)
        return np.log10(np.where(data > 0, data, np.nan)) if self._log else data

    def __call__(self, data: Array) -> Array:
        return np.interp(self._raw(data), self._range, self._ends)

    def ticks(self) -> list[float]:
        low, high = self._range
        unit = 10 ** math.floor(math.log10((high - low) / 5))
        gap = next(unit * size for size in (1, 2, 5, 10, 20) if unit * size * 6 > high - low)
        gap = max(gap, 1) if self._log else gap
        marks = np.arange(math.ceil(low / gap), math.floor(high / gap) + 1) * float(gap)
        return (10**marks if self._log else marks).tolist()


def _thinned(series: Series) -> Series:
    """Finite points only, and a long curve as the means of its stretches."""
    x, y = np.asarray(series.x, float), np.asarray(series.y, float)
    if series.band:
        return series
    x, y = (column[np.isfinite(x) & np.isfinite(y)] for column in (x, y))
    if series.style != "dots" and len(x) > MOST_POINTS:
        x, y = np.array([part.mean(0) for part in np.array_split(np.c_[x, y], MOST_POINTS)]).T
    return series._replace(x=x, y=y)


def _points(x: Array, y: Array) -> str:
    return " ".join(f"{a:.1f},{b:.1f}" for a, b in zip(x, y, strict=True) if math.isfinite(b))


def _marks(series: Series, across: Scale, up: Scale) -> list[str]:
    x, y, shade, parts = across(series.x), up(series.y), series.colour, []
    if series.band:
        outline = _points([*x, *x[::-1]], [*up(series.band[0]), *up(series.band[1])[::-1]])
        parts.append(f'<polygon points="{outline}" fill="{shade}" opacity=".14"/>')
    if series.style == "dots" or len(x) == 1:
        dots = "".join(f"M{point}h0" for point in _points(x, y).split())
        look = 'stroke-width="6" stroke-linecap="round" opacity=".55"'
        return [*parts, f'<path d="{dots}" stroke="{shade}" {look}/>']
    look = 'stroke-dasharray="5 4"' if series.style == "dashed" else 'stroke-width="1.8"'
    line = f'<polyline points="{_points(x, y)}" fill="none" stroke="{shade}" {look}>'
    return [*parts, f"{line}<title>{escape(series.name)}</title></polyline>"]


def plot(series: Sequence[Series], x_label: str = "steps", log: bool = False) -> Markup:
    """Empty where there is nothing to draw."""
    shown = [each for each in map(_thinned, series) if len(each.x)]
    if all(each.style == "dashed" for each in shown):
        return Markup()
    heights = np.concatenate([part for each in shown for part in (each.y, *(each.band or ()))])
    log = log and 0 < 200 * heights.min() < heights.max()
    across = Scale(np.concatenate([each.x for each in shown]), LEFT, RIGHT)
    up, parts = Scale(heights, BOTTOM, TOP, log), []
    for tick in up.ticks():
        parts.append(f'<path d="M{LEFT} {up(tick):.1f}H{RIGHT}" stroke="{GRID}"/>')
        parts.append(text(LEFT - 6, up(tick) + 4, _short(tick), "end"))
    parts += [text(across(tick), BOTTOM + 16, _short(tick)) for tick in across.ticks()]
    parts.append(f'<path d="M{LEFT} {BOTTOM}H{RIGHT}" stroke="{GREY}"/>')
    parts.append(text((LEFT + RIGHT) / 2, HEIGHT - 4, x_label))
    parts += [part for each in shown for part in _marks(each, across, up)]
    chart = svg(parts, f"{', '.join(each.name for each in shown)} against {x_label}")
    return chart + legend([(each.name, each.colour) for each in shown if len(shown) > 1])


def ranges(rows: Sequence[tuple[float, float, float]], shades: Sequence[str]) -> list[Markup]:
    """For each (mean, low, high), a dot on a bar, all on one scale, to stand in a table."""
    scale = Scale(np.ravel(rows), 4, 96)
    drawing = Markup(
        '<svg class="range" aria-hidden="true"><line x1="0" x2="100%" y1="9" y2="9" stroke="{0}"/>'
        '<line x1="{3:.1f}%" x2="{4:.1f}%" y1="9" y2="9" stroke="{1}" stroke-width="3"/>'
        '<circle cx="{2:.1f}%" cy="9" r="4" fill="{1}"/></svg>'
    )
    places = np.nan_to_num(scale(rows))
    return [drawing.format(GRID, shade, *at) for at, shade in zip(places, shades, strict=True)]


def bars(names: Sequence[str], shares: Sequence[float], label: str) -> Markup:
    parts = []
    for row, (name, share) in enumerate(zip(names, shares, strict=True)):
        top, length = 24 * row + 4, 260 * share
        parts.append(text(84, top + 13, name[:12], "end"))
        parts.append(
            f'<rect x="90" y="{top}" width="{length:.1f}" height="17" fill="{colour(0)}"/>'
        )
        parts.append(text(96 + length, top + 13, f"{share:.1%}", "start"))
    return svg(parts, label, 24 * len(names) + 6)
