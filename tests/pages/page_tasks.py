"""Small environments that provoke findings, and the command line as a function."""

import json

import gymnasium
import numpy as np
from gymnasium import spaces

from qwell.cli.main import main


class Line(gymnasium.Env):
    """Reaching state 4 pays 5 and ends. Entering state 1 pays `coin`, every time."""

    observation_space, action_space = spaces.Discrete(5), spaces.Discrete(2)

    def __init__(self, coin=0.0, prize=5.0, label=""):
        self.coin, self.prize = coin, prize

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = 0
        return 0, {}

    def step(self, action):
        self.state = max(self.state + (1 if action else -1), 0)
        ends = self.state == 4
        reward = self.prize * ends + self.coin * (self.state == 1)
        return self.state, reward, ends, False, {"arrived": float(ends)}


class Painted(Line):
    metadata = {"render_modes": ["rgb_array"]}

    def render(self):
        return np.full((9, 15, 3), 50 * self.state, np.uint8)


class BrokenBrush(Painted):
    def render(self):
        raise ImportError("no pygame")


class Lottery(Line):
    """No action matters."""

    def step(self, action):
        return 0, float(self.np_random.normal()), True, False, {}


class Turncoat(Line):
    """Pays nothing once `turned` is set."""

    turned = False

    def step(self, action):
        state, reward, ends, _, info = super().step(action)
        return state, 0.0 if Turncoat.turned else reward, ends, False, info


def go_right(observation):
    return 1


def run_json(capfd, *words):
    assert main([*map(str, words), "--json"]) == 0
    return json.loads(capfd.readouterr().out)


def refusal(capfd, *words):
    assert main(list(map(str, words))) == 2
    return capfd.readouterr().err
