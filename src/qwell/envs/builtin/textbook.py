"""A corridor, and two examples from Sutton and Barto's Reinforcement Learning (2018)."""

from functools import cache

import numpy as np
from gymnasium import spaces

from qwell.envs.builtin.base import GOAL, HERE, PLAIN, Drawing, ModelEnv, one_hot
from qwell.envs.model import Model

LEFT_RIGHT = np.array([-1, 1])[None, :, None]


class Corridor(ModelEnv):
    """States 0 to 5; action 0 goes left and 1 right. Reaching 5 pays 1 and ends."""

    def __init__(self, render_mode: str | None = None) -> None:
        states = np.arange(6)[:, None, None]
        to = np.where(states == 5, 5, np.maximum(states + LEFT_RIGHT, 0))
        model = Model.of(1.0, to, (to == 5) & (states < 5), to == 5, one_hot(6, 0))
        super().__init__(model, spaces.Discrete(6), render_mode)

    def drawing(self) -> Drawing:
        fills = {5: GOAL, self.state: HERE}
        return Drawing([[(str(i), fills.get(i, PLAIN)) for i in range(6)]], "Reach state 5")


@cache
def _walk() -> Model:
    to = np.arange(1000)[:, None, None] + LEFT_RIGHT * np.arange(1, 101)
    reward = (to >= 1000).astype(float) - (to < 0)
    return Model.of(0.01, to.clip(0, 999), reward, reward != 0, one_hot(1000, 499))


class RandomWalk(ModelEnv):
    """Example 9.1. Jump 1 to 100 states left (0) or right (1); off the ends pays −1 or 1.

    The book's walk is the uniform random policy here.
    """

    def __init__(self, render_mode: str | None = None) -> None:
        super().__init__(_walk(), spaces.Discrete(1000), render_mode)

    def drawing(self) -> Drawing:
        cells = [(f"{100 * i}+", HERE if i == self.state // 100 else PLAIN) for i in range(10)]
        return Drawing([cells], f"State {self.state}")


class Baird(ModelEnv):
    """Figure 11.1. Action 0 (dashed) goes to any upper state, 0 to 5, and 1 (solid) to state 6.

    Nothing is ever paid, so every true value is 0.
    """

    def __init__(self, render_mode: str | None = None) -> None:
        probability = np.array([[1 / 6] * 6 + [0], [0] * 6 + [1]])
        model = Model.of(np.tile(probability, (7, 1, 1)), np.arange(7), 0.0, False, np.ones(7))
        super().__init__(model, spaces.Discrete(7), render_mode)

    @staticmethod
    def features(state: int) -> np.ndarray:
        """The book's eight features."""
        upper = state < 6
        return (1 + upper) * one_hot(8, state) + (2 - upper) * one_hot(8, 7)

    def drawing(self) -> Drawing:
        cells = [(str(i), HERE if i == self.state else PLAIN) for i in range(7)]
        return Drawing([cells[:6], cells[6:]], "Every reward is 0")
