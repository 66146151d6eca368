"""An agent at play, with its Q-values beside the picture: as a GIF, an MP4 or a window."""

import contextlib
import io
import math
import os
import sys
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from qwell.envs.copies.serial import SerialCopies
from qwell.envs.layout.rows import REWARD
from qwell.envs.task import Task
from qwell.errors import InputError
from qwell.loops.evaluate import Tick, play
from qwell.report.arena import Arena
from qwell.score import Score
from qwell.types import Array

Screen: TypeAlias = Callable[[Image.Image], None]

PANEL_WIDTH, ROW_HEIGHT, MOST_ROWS = 180, 20, 8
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


@contextlib.contextmanager
def _rendering(task: Task) -> Iterator[None]:
    """Switch the task's own copy to pictures for a while: an instance cannot be made again."""
    env = task.env.unwrapped
    owner = getattr(env, "env", env)  # an adapter passes `render` on to the user's object
    mode = getattr(owner, "render_mode", None)
    modes = getattr(owner, "metadata", {}).get("render_modes", ())
    if task.is_vector or not (mode == "rgb_array" or (mode is None and "rgb_array" in modes)):
        raise InputError(
            f"{task.name} draws no pictures. List 'rgb_array' in its metadata['render_modes'], "
            "and return an array from render."
        )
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
    arena: Arena, seeds: list[int], screen: Screen, cap: int, stride: int = 1, widest: int = 640
) -> Score:
    """Play greedy episodes, and show the screen every `stride`th step and each episode's end."""
    task, earned, taken = arena.task, 0.0, 0

    def show(values: Array) -> None:
        screen(_beside(_picture(task, widest), task, values, f"step {taken}, return {earned:.4g}"))

    def choose(views: Array, tick: int, rewards: Array) -> tuple[Array, Array]:
        nonlocal earned, taken
        if tick == 0:
            earned, taken = 0.0, 0
        values = arena.greedy.values(views, tick, rewards)
        if tick % stride == 0:
            show(values[0])
        return values.argmax(-1), values.max(-1)

    def count(tick: Tick) -> None:
        nonlocal earned, taken
        earned, taken = earned + tick.outcomes[0, REWARD], taken + 1
        if tick.outcomes[0, REWARD + 1 : REWARD + 3].max() >= 1:
            show(np.full(task.layout.actions.count, np.nan))

    with _rendering(task):
        copy = SerialCopies([task.env], task.layout, task.time_limit, owned=False)
        return play(copy, task.layout, choose, seeds, cap, arena.agent.origin.gamma, watch=count)


@contextlib.contextmanager
def gif(file: Any, rate: float) -> Iterator[Screen]:
    frames: list[Image.Image] = []
    yield lambda frame: frames.append(frame.quantize(64, Image.Quantize.FASTOCTREE))
    # Browsers slow down any frame shorter than 20 ms.
    durations = [max(round(1000 / rate), 20)] * (len(frames) - 1) + [1000]
    options = {"duration": durations, "loop": 0, "optimize": False}
    frames[0].save(file, "GIF", save_all=True, append_images=frames[1:], **options)


@contextlib.contextmanager
def mp4(path: Path, rate: float) -> Iterator[Screen]:
    import imageio_ffmpeg

    # Its way of shielding ffmpeg from Ctrl-C needs a fork, which JAX's threads make unsafe.
    os.environ.setdefault("IMAGEIO_FFMPEG_NO_PREVENT_SIGINT", "1")
    writer, size = None, (0, 0)

    def screen(frame: Image.Image) -> None:
        nonlocal writer, size
        if writer is None:
            size = frame.size
            name = str(path.absolute())  # or a leading dash would be read as an option
            writer = imageio_ffmpeg.write_frames(name, size, fps=rate, macro_block_size=2)
            writer.send(None)
        writer.send(frame.resize(size).tobytes())

    try:
        yield screen
    finally:
        if writer:
            writer.close()


class WindowClosed(Exception):
    pass


@contextlib.contextmanager
def window(title: str, rate: float) -> Iterator[Screen]:
    os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
    import pygame

    with contextlib.suppress(pygame.error):
        pygame.display.init()
    asked_for = os.environ.get("SDL_VIDEODRIVER")
    driver = pygame.display.get_driver() if pygame.display.get_init() else None
    if driver is None or (driver in ("dummy", "offscreen") and driver != asked_for):
        raise InputError("There is no display to open a window on. Write a file: --to clip.gif")
    pygame.display.set_caption(title)
    clock = pygame.time.Clock()

    def screen(frame: Image.Image) -> None:
        surface = pygame.display.get_surface() or pygame.display.set_mode(frame.size)
        surface.blit(pygame.image.frombytes(frame.tobytes(), frame.size, "RGB"), (0, 0))
        pygame.display.flip()
        if any(event.type == pygame.QUIT for event in pygame.event.get()):
            raise WindowClosed
        clock.tick(rate)

    try:
        yield screen
    finally:
        pygame.display.quit()


def short_clip(arena: Arena) -> bytes | None:
    """The start of an episode as a small GIF, or None where it cannot be drawn."""
    if _has_display():  # the user's own, which closing an environment that has drawn would shut
        return None
    steps, file = arena.steps, io.BytesIO()
    stride = math.ceil(min(len(steps.reward) / steps.ended.sum(), CLIP_STEPS) / CLIP_FRAMES)
    try:
        with gif(file, max(frame_rate(arena.task) / stride, 4)) as screen:
            cap = min(arena.cap, stride * CLIP_FRAMES * 6 // 5)
            perform(arena, [arena.seed], screen, cap, stride, CLIP_WIDTH)
    except Exception:  # whatever the environment's own drawing raises
        return None
    return file.getvalue()
