"""A simulator as source text, for tests to edit."""

import itertools
import os
from pathlib import Path

SIMULATOR = """
import random

import gymnasium
import numpy as np

FINE = 40

class Shop(gymnasium.Env):
    observation_space, action_space = gymnasium.spaces.Discrete(3), gymnasium.spaces.Discrete(2)
    closing_time = 8

    def __init__(self, prices="prices.txt"):
        self.prices = np.loadtxt(prices)
        self.episodes = 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time, self.episodes = 0, self.episodes + 1
        return 0, {}

    def step(self, action):
        self.time += 1
        demand = int(self.np_random.integers(3))
        reward = self.prices[demand] * action - 0.25
        if self.np_random.random() < 1e-9:
            reward -= FINE + self.prices[3]
        return demand, reward, False, self.time == self.closing_time, {}

    def render(self):
        return np.zeros((64, 64, 3))
"""
UNSEEDED = SIMULATOR.replace(
    "int(self.np_random.integers(3))", "random.SystemRandom().randrange(3)"
)


_writes = itertools.count(1)


def write(text, name="shop.py"):
    """With a time of its own, since Python takes a file of the same size and second as cached."""
    Path(name).write_text(text)
    os.utime(name, (moment := next(_writes), moment))
    return f"{name}:Shop"
