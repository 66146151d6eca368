"""Tic-tac-toe for one player, whose only task is to learn the rule."""

import numpy as np
from gymnasium import spaces

from qwell.envs.builtin.base import HERE, PLAIN, Drawing, ModelEnv, one_hot
from qwell.envs.model import Model

FULL = 511  # a board is nine bits


class TicTacToe(ModelEnv):
    """An empty cell pays 0.05, and the ninth 1. A marked one pays −1 and ends. There is no mask."""

    def __init__(self, render_mode: str | None = None) -> None:
        board = np.arange(FULL + 1)[:, None, None]
        cell = (256 >> np.arange(9))[None, :, None]
        to = board | cell
        reward = np.select([to == board, to == FULL], [-1.0, 1.0], 0.05)
        model = Model.of(1.0, to, reward, (to == board) | (to == FULL), one_hot(FULL + 1, 0))
        super().__init__(model, spaces.Box(0, 1, (1, 9), np.int32), render_mode)

    def drawing(self) -> Drawing:
        cells = [("X", HERE) if mark == "1" else (" ", PLAIN) for mark in f"{self.state:09b}"]
        return Drawing([cells[:3], cells[3:6], cells[6:]], f"{self.state.bit_count()} of 9 marked")
