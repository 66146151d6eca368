"""Where frames go: a GIF, an MP4 or a window."""

import contextlib
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeAlias

from PIL import Image

from qwell.errors import InputError

Screen: TypeAlias = Callable[[Image.Image], None]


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
