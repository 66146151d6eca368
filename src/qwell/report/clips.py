"""An agent at play, with its Q-values beside the picture, frame by frame."""

import contextlib
import io
import math
import os
import sys
from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from qwell.envs.layout.rows import REWARD
from qwell.envs.task import Task
from qwell.errors import InputError
from qwell.evaluation.episodes import StepRecord, play
from qwell.evaluation.final import FinalEvaluation
from qwell.report.screens import Screen, gif
from qwell.score import Score
from qwell.types import Array

PANEL_WIDTH, ROW_HEIGHT, MOST_ROWS, MOST_READINGS = 180, 20, 8, 20
CLIP_FRAMES, CLIP_STEPS, CLIP_WIDTH = 30, 150, 320
INK, CHOSEN, OTHER = "#1c2430", "#8fb8f5", "#e2e6ec"


def frame_rate(task: Task) -> float:
    return float(task.env.metadata.get("render_fps") or 10)


def _has_display() -> bool:
    return "pygame" in sys.modules and sys.modules["pygame"].display.get_init()


@contextlib.contextmanager
def _off_screen() -> Iterator[None]:
    """Keep pygame from looking for a screen or speakers, which is slow and noisy on a server."""
    if _has_display():
        yield
        return
    unset = {"SDL_VIDEODRIVER", "SDL_AUDIODRIVER", "PYGAME_HIDE_SUPPORT_PROMPT"} - set(os.environ)
    os.environ.update(dict.fromkeys(unset, "dummy"))
    try:
        yield
    finally:
        for name in unset:
            del os.environ[name]
        if _has_display():  # or the next window would open on the dummy
            sys.modules["pygame"].display.quit()


def _painter(task: Task) -> Any:
    """The object that draws the task's pictures, if any does."""
    env = task.env.unwrapped
    owner = getattr(env, "env", env)  # an adapter passes `render` on to the user's object
    mode = getattr(owner, "render_mode", None)
    modes = getattr(owner, "metadata", {}).get("render_modes", ())
    draws = mode == "rgb_array" or (mode is None and "rgb_array" in modes)
    return owner if draws and not task.is_vector else None


@contextlib.contextmanager
def _rendering(owner: Any) -> Iterator[None]:
    """Switch the task's own copy to pictures for a while: an instance cannot be made again."""
    mode = getattr(owner, "render_mode", None)
    owner.render_mode = "rgb_array"
    try:
        with _off_screen():
            yield
    finally:
        owner.render_mode = mode


@cache
def _font() -> Any:
    return ImageFont.load_default(13)


def _picture(task: Task, widest: int) -> Image.Image:
    pixels = np.asarray(task.env.render())
    if pixels.ndim != 3 or pixels.shape[-1] not in (3, 4):
        raise InputError(f"render gave shape {pixels.shape}. Return height × width × 3 pixels.")
    pixels = 255 * pixels if pixels.dtype.kind == "f" and pixels.max() <= 1 else pixels
    picture = Image.fromarray(np.ascontiguousarray(pixels[..., :3], np.uint8))
    if (zoom := 160 // max(picture.size)) > 1:
        size = (picture.width * zoom, picture.height * zoom)
        return picture.resize(size, Image.Resampling.NEAREST)
    return picture.reduce(max(round(picture.width / widest), 1))


def _readings(task: Task, row: Array) -> Image.Image:
    """The observation in figures, for a task that draws nothing."""
    seen, lines = task.layout.observations, []
    for field in seen.fields:
        name = ".".join(map(str, field.path)) or "observation"
        values = (row[: seen.width] + seen.start)[field.columns][:MOST_READINGS]
        places = [f"[{index}]" for index in range(len(values))] if len(values) > 1 else [""]
        lines += [f"{name[:20]}{at}: {value:.4g}" for at, value in zip(places, values, strict=True)]
    lines = lines[:MOST_READINGS]
    picture = Image.new("RGB", (PANEL_WIDTH + 40, ROW_HEIGHT * len(lines) + 8), OTHER)
    ImageDraw.Draw(picture).text((8, 4), "\n".join(lines), INK, _font())
    return picture


def _beside(picture: Image.Image, task: Task, values: Array, heading: str) -> Image.Image:
    shown = np.sort(np.argsort(-values, kind="stable")[:MOST_ROWS])
    height = max(picture.height, ROW_HEIGHT * (len(shown) + 2) + 12)
    # Even sides, as H.264 needs.
    size = ((picture.width + PANEL_WIDTH + 1) // 2 * 2, (height + 1) // 2 * 2)
    frame = Image.new("RGB", size, "white")
    frame.paste(picture, (0, (height - picture.height) // 2))
    draw, left, room = ImageDraw.Draw(frame), picture.width + 10, PANEL_WIDTH - 20
    draw.text((left, 4), f"{heading}\naction: Q-value", INK, _font())
    known = values[shown][np.isfinite(values[shown])]
    for row, action in enumerate(shown):
        top, value = ROW_HEIGHT * (row + 2) + 4, values[action]
        if legal := np.isfinite(value):
            # The gaps decide the action, and are often tiny beside the values themselves.
            share = 1 - (known.max() - value) / (np.ptp(known) + 0.05 * abs(known).max() + 1e-30)
            fill = CHOSEN if action == values.argmax() else OTHER
            draw.rectangle((left, top, left + room * share, top + ROW_HEIGHT - 3), fill)
        name = str(task.layout.actions.element(int(action)))[:12]
        draw.text((left + 4, top), f"{name}: {f'{value:.4g}' if legal else '-'}", INK, _font())
    return frame


def perform(
    evaluation: FinalEvaluation,
    seeds: list[int],
    screen: Screen,
    cap: int,
    stride: int = 1,
    widest: int = 640,
) -> Score:
    """Play greedy episodes, and show the screen every `stride`th step and each episode's end."""
    task, earned, taken = evaluation.task, 0.0, 0
    painter = _painter(task)

    def show(values: Array, row: Array) -> None:
        picture = _picture(task, widest) if painter else _readings(task, row)
        screen(_beside(picture, task, values, f"step {taken}, return {earned:.4g}"))

    def choose(views: Array, tick: int, rewards: Array) -> tuple[Array, Array]:
        nonlocal earned, taken
        if tick == 0:
            earned, taken = 0.0, 0
        values = evaluation.greedy.values(views, tick, rewards)
        if tick % stride == 0:
            show(values[0], views[0])
        return values.argmax(-1), values.max(-1)

    def count(tick: StepRecord) -> None:
        nonlocal earned, taken
        earned, taken = earned + tick.outcomes[0, REWARD], taken + 1
        if tick.outcomes[0, REWARD + 1 : REWARD + 3].max() >= 1:
            show(np.full(task.layout.actions.count, np.nan), tick.outcomes[0])

    with _rendering(painter) if painter else contextlib.nullcontext():
        gamma = evaluation.agent.origin.gamma
        return play(task.first_env(), task.layout, choose, seeds, cap, gamma, 1, count)


def short_clip(evaluation: FinalEvaluation) -> bytes | None:
    """The start of an episode as a small GIF, or None where it cannot be drawn."""
    if _has_display():  # the user's own, which closing an environment that has drawn would shut
        return None
    if not _painter(evaluation.task):
        return None
    steps, file = evaluation.steps, io.BytesIO()
    stride = math.ceil(min(len(steps.reward) / steps.ended.sum(), CLIP_STEPS) / CLIP_FRAMES)
    try:
        with gif(file, max(frame_rate(evaluation.task) / stride, 4)) as screen:
            cap = min(evaluation.cap, stride * CLIP_FRAMES * 6 // 5)
            perform(evaluation, [evaluation.seed], screen, cap, stride, CLIP_WIDTH)
    except Exception:  # whatever the environment's own drawing raises
        return None
    return file.getvalue()
