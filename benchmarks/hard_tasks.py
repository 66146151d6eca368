"""Tasks that need memory or deep exploration. Those from bsuite need that package."""

import gymnasium
import numpy as np
from gymnasium import spaces


def memory_chain(length=30):
    from bsuite.environments.memory_chain import MemoryChain

    return MemoryChain(length, seed=next(_seeds))


def deep_sea(size=20, mapping_seed=42):
    from bsuite.environments.deep_sea import DeepSea

    return DeepSea(size, seed=next(_seeds), mapping_seed=mapping_seed)


_seeds = iter(range(10**9))  # dm_env takes its seed only when it is made


def blind_cartpole():
    """Positions without velocities."""
    env, shown = gymnasium.make("CartPole-v1"), [0, 2]
    space = spaces.Box(env.observation_space.low[shown], env.observation_space.high[shown])
    return gymnasium.wrappers.TransformObservation(env, lambda seen: seen[shown], space)


MAZE = """
#########
#.....#.#
#.###.#.#
#...#...#
###.###.#
#...#...#
#.###.#.#
#.#...#.#
#########
"""
WALLS = np.array([[cell == "#" for cell in row] for row in MAZE.split()])
MOVES = [(-1, 0), (0, 1), (1, 0), (0, -1)]


class DiscoMaze(gymnasium.Env):
    """It pays nothing, and its walls change colour at random on every step.

    `info["seen"]` is how many of its 31 cells the episode's 30 steps have reached.
    """

    observation_space = spaces.Box(0, 1, (*WALLS.shape, 3), np.uint8)
    action_space = spaces.Discrete(4)
    palette = np.array([[1, 0, 0], [0, 0, 1], [1, 0, 1], [1, 1, 0], [0, 1, 1]], np.uint8)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.age = (1, 1), 0
        self.seen = {self.place}
        return self.draw(), {}

    def draw(self):
        picture = self.palette[self.np_random.integers(5, size=WALLS.shape)] * WALLS[..., None]
        picture[self.place] = (0, 1, 0)
        return picture

    def step(self, action):
        place = (self.place[0] + MOVES[action][0], self.place[1] + MOVES[action][1])
        self.place = self.place if WALLS[place] else place
        self.seen.add(self.place)
        self.age += 1
        return self.draw(), 0.0, False, self.age == 30, {"seen": len(self.seen)}


class Hearth(gymnasium.Env):
    """A 9 × 9 room that pays at every step, and the more the nearer to its middle."""

    observation_space, action_space = spaces.Box(-4, 4, (2,)), spaces.Discrete(4)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.age = self.np_random.integers(-4, 5, 2).astype(np.float32), 0
        return self.place, {}

    def step(self, action):
        self.place, self.age = (
            (self.place + MOVES[action]).clip(-4, 4).astype(np.float32),
            self.age + 1,
        )
        return self.place, 1 - abs(self.place).sum() / 8, False, self.age == 40, {}
