"""Writes frames to a GIF, an MP4 or a window, and recognises the clips that Qwell wrote."""

import contextlib
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from types import ModuleType
from typing import BinaryIO

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from qwell.errors import InputError
from qwell.storage.outputs import FileKind, has_near_end

type FrameWriter = Callable[[Image.Image], None]

COMMENT = "Made by Qwell"  # in each clip, so that a later one may replace it


@contextlib.contextmanager
def gif(file: Path | BinaryIO, fps: float) -> Iterator[FrameWriter]:
    frames: list[Image.Image] = []
    yield lambda frame: frames.append(frame.quantize(64, Image.Quantize.FASTOCTREE))
    # Browsers slow down any frame shorter than 20 ms.
    durations = [max(round(1000 / fps), 20)] * (len(frames) - 1) + [1000]
    options = {"duration": durations, "loop": 0, "optimize": False, "comment": COMMENT}
    frames[0].save(file, "GIF", save_all=True, append_images=frames[1:], **options)


def _ffmpeg() -> ModuleType:
    import imageio_ffmpeg

    # The library's way of shielding ffmpeg from Ctrl-C forks, which JAX's threads make unsafe.
    os.environ.setdefault("IMAGEIO_FFMPEG_NO_PREVENT_SIGINT", "1")
    return imageio_ffmpeg


@contextlib.contextmanager
def mp4(path: Path, fps: float) -> Iterator[FrameWriter]:
    writer = None
    size = (0, 0)

    def write_frame(frame: Image.Image) -> None:
        nonlocal writer, size
        if writer is None:
            size = frame.size
            name = str(path.absolute())  # ffmpeg would read a leading dash as an option
            options = ["-metadata", f"comment={COMMENT}", "-f", "mp4"]
            writer = _ffmpeg().write_frames(
                name, size, fps=fps, macro_block_size=2, output_params=options
            )
            writer.send(None)
        writer.send(frame.resize(size).tobytes())

    try:
        yield write_frame
    finally:
        if writer:
            writer.close()


def _shows_q_values(frame: Image.Image) -> bool:
    """Clips from formats 1 and 2 have no comment, and are known by their first frame's heading."""
    heading = Image.new("L", (160, 36), "white")
    text = "step 0, return 0\naction: Q-value"
    ImageDraw.Draw(heading).text((0, 4), text, "black", ImageFont.load_default(13))
    for left in (frame.width - 171, frame.width - 170):  # the width was rounded up to be even
        corner = frame.convert("L").crop((left, 0, left + heading.width, heading.height))
        found, expected = (np.asarray(each).ravel() for each in (corner, heading))
        if np.ptp(found) and np.corrcoef(found, expected)[0, 1] > 0.8:
            return True
    return False


def _is_gif_clip(path: Path) -> bool:
    with contextlib.suppress(OSError), Image.open(path, formats=["GIF"]) as frame:
        return frame.info.get("comment") == COMMENT.encode() or _shows_q_values(frame)
    return False


def _is_mp4_clip(path: Path) -> bool:
    if has_near_end(COMMENT.encode())(path):
        return True
    frames = _ffmpeg().read_frames(str(path), input_params=["-f", "mp4"])
    with contextlib.suppress(OSError, RuntimeError, StopIteration), contextlib.closing(frames):
        size = next(frames)["size"]
        return _shows_q_values(Image.frombytes("RGB", size, next(frames)))
    return False


CLIPS = {
    ".gif": (FileKind("a GIF clip", _is_gif_clip), gif),
    ".mp4": (FileKind("an MP4 clip", _is_mp4_clip), mp4),
}


class WindowClosed(Exception):
    pass


@contextlib.contextmanager
def window(title: str, fps: float) -> Iterator[FrameWriter]:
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

    def write_frame(frame: Image.Image) -> None:
        surface = pygame.display.get_surface() or pygame.display.set_mode(frame.size)
        surface.blit(pygame.image.frombytes(frame.tobytes(), frame.size, "RGB"), (0, 0))
        pygame.display.flip()
        if any(event.type == pygame.QUIT for event in pygame.event.get()):
            raise WindowClosed
        clock.tick(fps)

    try:
        yield write_frame
    finally:
        pygame.display.quit()
