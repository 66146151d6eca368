"""An environment that steps by its own model, so that the two can never disagree."""

import bisect
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from qwell.envs.layout.observations import MASK_KEY, Observations
from qwell.envs.layout.spaces import Space, UserValue
from qwell.envs.model import Model
from qwell.envs.protocols import GymEnv, ResetResult, StepResult
from qwell.errors import InputError

PLAIN, HERE, GOAL = "#e8ecf1", "#f5b942", "#8fd19e"
CELL_PIXELS = 64


class Drawing(NamedTuple):
    """Rows of (label, colour) cells, above a caption."""

    cells: Sequence[Sequence[tuple[str, str]]]
    caption: str


class ModelEnv(GymEnv):
    metadata = {"render_modes": ["rgb_array", "ansi"], "render_fps": 4}  # noqa: RUF012

    def __init__(
        self, model: Model, space: Space, render_mode: str | None, masked: bool = False
    ) -> None:
        self.model = model
        self.render_mode = render_mode
        self.observation_space = space
        self.action_space = spaces.Discrete(model.actions)
        self._masked = masked
        self._first = model.first_outcomes()
        self._layout = Observations(space)
        self._sizes = (self._layout.high - self._layout.low + 1).astype(int)
        self._draws: dict[int, tuple[list[float], list[Any]]] = {}
        assert model.starts is not None
        self._start_thresholds = model.starts.cumsum().tolist()
        self.state = int(model.starts.argmax())

    @cached_property
    def P(self) -> dict[int, dict[int, list[tuple[float, int, float, bool]]]]:
        """The model in Gymnasium's form."""
        table: dict[int, dict[int, list[Any]]] = {state: {} for state in range(self.model.states)}
        for pair, *outcome in self.model.outcomes.tolist():
            state, action = divmod(pair, self.model.actions)
            table[state].setdefault(action, []).append(tuple(outcome))
        return table

    @property
    def initial_state_distrib(self) -> np.ndarray | None:
        return self.model.starts

    @cached_property
    def _observations(self) -> np.ndarray:
        space = self.observation_space
        digits = np.indices(self._sizes).reshape(len(self._sizes), -1).T
        rows = digits + self._layout.low + self._layout.start
        return rows.astype(space.dtype).reshape(len(rows), *space.shape or ())

    def _observe(self) -> ResetResult:
        discrete = isinstance(self.observation_space, spaces.Discrete)
        observation = self.state if discrete else self._observations[self.state].copy()
        if not self._masked:
            return observation, {}
        first = self._first[self.state * self.model.actions :][: self.model.actions + 1]
        return observation, {MASK_KEY: (first[1:] > first[:-1]).astype(np.int8)}

    def _draw(self, thresholds: list[float]) -> int:
        return bisect.bisect(thresholds, self.np_random.random() * thresholds[-1])

    def reset(self, *, seed: int | None = None, options: UserValue = None) -> ResetResult:
        """`options={"state": n}` starts in that state."""
        super().reset(seed=seed)
        self.state = int((options or {}).get("state", self._draw(self._start_thresholds)))
        return self._observe()

    def step(self, action: int) -> StepResult:
        if not 0 <= action < self.model.actions:
            raise InputError(f"{action!r} is not an action of {self.action_space}.")
        pair = self.state * self.model.actions + int(action)
        if pair not in self._draws:
            listed = self.model.outcomes[self._first[pair] : self._first[pair + 1]]
            self._draws[pair] = listed["probability"].cumsum().tolist(), listed.tolist()
        thresholds, outcomes = self._draws[pair]
        reward, ends = -1.0, False  # for an illegal action, which changes nothing
        if outcomes:
            _, _, self.state, reward, ends = outcomes[self._draw(thresholds)]
        observation, info = self._observe()
        return observation, reward, ends, False, info

    def drawing(self) -> Drawing:
        raise NotImplementedError

    def render(self) -> UserValue:
        cells, caption = self.drawing()
        if self.render_mode == "ansi":
            marked = ([f"[{x}]" if fill == HERE else f" {x} " for x, fill in row] for row in cells)
            return "\n".join([*map("".join, marked), caption])
        return _paint(cells, caption) if self.render_mode else None


def _paint(cells: Sequence[Sequence[tuple[str, str]]], caption: str) -> np.ndarray:
    from PIL import Image, ImageDraw, ImageFont

    size = CELL_PIXELS
    image = Image.new("RGB", (size * max(len(cells[0]), 6), size * len(cells) + 32), "white")
    draw, font = ImageDraw.Draw(image), ImageFont.load_default(14)
    for y, row in enumerate(cells):
        for x, (label, fill) in enumerate(row):
            left, top = (image.width - size * len(row)) // 2 + x * size, y * size
            draw.rounded_rectangle((left + 2, top + 2, left + size - 3, top + size - 3), 6, fill)
            draw.text((left + size // 2, top + size // 2), label[:8], "black", font, "mm")
    draw.text((image.width // 2, image.height - 16), caption, "black", font, "mm")
    return np.array(image)


def one_hot(size: int, index: int) -> np.ndarray:
    return (np.arange(size) == index).astype(float)
