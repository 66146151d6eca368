"""Draws a map of states twice: coloured by value, and by the action chosen."""

import base64
import io
from collections.abc import Sequence

import numpy as np
from markupsafe import Markup
from PIL import Image, ImageColor

from qwell.report import charts
from qwell.report.evidence import StateMap
from qwell.report.pages import number
from qwell.types import Array

RAMP = np.array([[38, 30, 92], [38, 110, 160], [60, 175, 150], [170, 215, 110], [252, 235, 130]])
BLANK = (236, 239, 243)
MOST_LABELLED_COLUMNS = 12


def _ramp(share: Array) -> Array:
    stops = np.linspace(0, 1, len(RAMP))
    return np.stack([np.interp(share, stops, channel) for channel in RAMP.T], -1)


def _draw(drawn: StateMap, colours: Array, labels: Sequence[str], name: str) -> Markup:
    columns, rows = drawn.columns, -(-len(colours) // drawn.columns)
    pixels = np.full((rows * columns, 3), BLANK, np.uint8)
    known = np.flatnonzero(np.isfinite(drawn.values))
    pixels[known] = colours[known]
    file = io.BytesIO()
    Image.fromarray(pixels.reshape(rows, columns, 3)).save(file, "PNG")
    left = charts.LEFT if drawn.y else 4
    width = charts.WIDTH - 4 - left
    height = 210 if drawn.y else min(max(width * rows / columns, 50), 240)
    parts = [
        f'<image x="{left}" width="{width}" height="{height:.1f}" preserveAspectRatio="none" '
        'style="image-rendering:pixelated" '
        f'href="data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}"/>'
    ]
    if max(columns, rows) <= MOST_LABELLED_COLUMNS:
        for cell in known.tolist():
            row, column = divmod(cell, columns)
            x, y = left + (column + 0.5) * width / columns, (row + 0.5) * height / rows + 4
            ink = "#111" if pixels[cell].mean() > 125 else "#fff"
            parts.append(charts.text(x, y, labels[cell], fill=ink))
    if drawn.x:
        parts.append(charts.text(left, height + 16, number(drawn.x.low), "start"))
        parts.append(charts.text(left + width, height + 16, number(drawn.x.high), "end"))
    across = drawn.x.label if drawn.x else "states in order, from the top left"
    parts.append(charts.text(left + width / 2, height + 16, across))
    if drawn.y:
        parts.append(charts.text(left - 5, 11, number(drawn.y.high), "end"))
        parts.append(charts.text(left - 5, height, number(drawn.y.low), "end"))
        label = charts.text(-height / 2, left - 8, drawn.y.label)
        parts.append(f'<g transform="rotate(-90)">{label}</g>')
    return charts.svg(parts, name, height + 22)


def value_map(drawn: StateMap, sign: int) -> Markup:
    """With `sign` −1, the cost-to-go."""
    values = sign * np.array(drawn.values) + 0.0
    values[abs(values) < 1e-6 * abs(values[np.isfinite(values)]).max(initial=0)] = 0
    known = values[np.isfinite(values)]
    low, high = (known.min(), known.max()) if len(known) else (0.0, 0.0)
    colours = _ramp(np.nan_to_num((values - low) / (high - low or 1), posinf=0, neginf=0))
    shares = np.linspace(0, 1, len(RAMP))
    key = [
        (number(float(f"{low + share * (high - low):.3g}")), "rgb({},{},{})".format(*shade))
        for share, shade in zip(shares, RAMP, strict=True)
    ]
    digits = 3 if drawn.columns <= 8 else 2
    labels = [number(float(f"{value:.{digits}g}")) for value in values[:200]]
    return _draw(drawn, colours, labels, "value of each state") + charts.legend(key)


def policy_map(drawn: StateMap, names: Sequence[str]) -> Markup:
    palette = np.array([ImageColor.getrgb(shade) for shade in charts.COLOURS])
    actions = np.array(drawn.actions)
    named = {each: names[each] if each < len(names) else str(each) for each in set(drawn.actions)}
    key = [(f"action {named[each]}", charts.colour(each)) for each in sorted(named)[:16]]
    labels = [named[action] for action in drawn.actions]
    chart = _draw(drawn, palette[actions % len(palette)], labels, "action in each state")
    return chart + charts.legend(key)
