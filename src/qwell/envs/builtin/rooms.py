"""Rooms joined by doors, from a matrix of the reward for going from each to each."""

import os
from collections.abc import Sequence

import numpy as np
from gymnasium import spaces

from qwell.envs.builtin.base import GOAL, HERE, PLAIN, Drawing, ModelEnv
from qwell.envs.builtin.matrix_file import read_matrix
from qwell.envs.layout.spaces import UserValue
from qwell.envs.model import Model
from qwell.errors import InputError

SIX_ROOMS = {(0, 4): 0, (1, 3): 0, (1, 5): 100, (2, 3): 0, (3, 1): 0, (3, 2): 0, (3, 4): 0}
SIX_ROOMS |= {(4, 0): 0, (4, 3): 1, (4, 5): 100}

MOST_DRAWN = 64


class RewardMatrix(ModelEnv):
    """An action names the room to enter, and NaN marks no door.

    Episodes start in any other room that has a door, and end in the goal or in a room with none.
    Without `mask`, trying a missing door pays −1 and stays put.
    """

    def __init__(
        self,
        rewards: np.ndarray,
        labels: Sequence[str] = (),
        goal: int | str | None = None,
        mask: bool = True,
        render_mode: str | None = None,
    ) -> None:
        rooms = np.arange(len(rewards))
        self.labels = list(labels or map(str, rooms))
        self.goal = len(rooms) - 1 if goal is None else self._room(goal)
        door = ~np.isnan(rewards)
        door[self.goal] = False
        if not door[:, self.goal].any():
            raise InputError(
                f"No door leads to the goal, room {self.labels[self.goal]}. Add one, or name "
                "another room as the goal."
            )
        live = door.any(1)
        to = np.where(door, rooms, rooms[:, None])
        possible = door | (live[:, None] & (not mask))
        paid = np.where(door, rewards, -1)[..., None]
        to = to[..., None]
        model = Model.of(possible[..., None].astype(float), to, paid, ~live[to], live.astype(float))
        super().__init__(model, spaces.Discrete(len(rooms)), render_mode, masked=mask)

    def _room(self, name: int | str) -> int:
        """Find a room by its label, or else by its number from zero."""
        numbers = {str(number): number for number in range(len(self.labels))}
        rooms = numbers | {label.casefold(): number for number, label in enumerate(self.labels)}
        if str(name).casefold() not in rooms:
            raise InputError(
                f"The goal {name} is none of the rooms: {', '.join(self.labels):.200}."
            )
        return rooms[str(name).casefold()]

    def drawing(self) -> Drawing:
        fills = {self.goal: GOAL, self.state: HERE}
        cells = [(label, fills.get(i, PLAIN)) for i, label in enumerate(self.labels[:MOST_DRAWN])]
        rows = [cells[first : first + 8] for first in range(0, len(cells), 8)]
        caption = f"In room {self.labels[self.state]}; the goal is {self.labels[self.goal]}"
        return Drawing(rows, caption)


class Rooms(RewardMatrix):
    def __init__(self, mask: bool = True, render_mode: str | None = None) -> None:
        rewards = np.full((6, 6), np.nan)
        for door, reward in SIX_ROOMS.items():
            rewards[door] = reward
        super().__init__(rewards, mask=mask, render_mode=render_mode)


def from_csv(path: str | os.PathLike[str], /, **arguments: UserValue) -> RewardMatrix:
    return RewardMatrix(*read_matrix(path), **arguments)
