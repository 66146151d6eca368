"""Small simulators with the habits that make scores mislead. The benchmarks use them too."""

import gymnasium
import numpy as np
from gymnasium import spaces


class Simulator(gymnasium.Env):
    """Ten steps that each pay the action, and some noise."""

    observation_space, action_space = spaces.Box(-9, 9, (1,)), spaces.Discrete(2)
    length = 10

    def noise(self):
        return self.np_random.normal()

    def see(self):
        return np.float32([self.age / self.length])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.age = 0
        return self.see(), {}

    def step(self, action):
        self.age += 1
        return self.see(), action + self.noise(), self.age == self.length, False, {}


class OwnStream(Simulator):
    """Every copy draws the same numbers, whatever the seed."""

    def __init__(self, stream=0):
        self.rng = np.random.default_rng(stream)

    def noise(self):
        return self.rng.normal()


class OneScenario(OwnStream):
    def __init__(self, stream=0):
        self.stream = stream

    def reset(self, *, seed=None, options=None):
        self.rng = np.random.default_rng(self.stream)
        return super().reset(seed=seed)


class GlobalSeed(Simulator):
    def reset(self, *, seed=None, options=None):
        if seed is not None:
            np.random.seed(seed)
        return super().reset(seed=seed)

    def noise(self):
        return np.random.normal()


class ProcessWide(Simulator):
    """All copies drive one clock. An episode of its own has 50 steps that each cost at least 1."""

    clock = 0

    def __init__(self, seeded=True):
        self.seeded = seeded

    def see(self):
        return np.float32([min(ProcessWide.clock / 50, 9)])

    def reset(self, *, seed=None, options=None):
        ProcessWide.clock = 0
        return super().reset(seed=seed)

    def step(self, action):
        ProcessWide.clock += 1
        reward = action - 2 + (0 if self.seeded else np.random.normal(0, 1e-3))
        return self.see(), reward, ProcessWide.clock >= 50, False, {}


class Counted(Simulator):
    """Counts its instances and their steps, and with `licences` refuses any more."""

    alive = peak = steps = 0

    def __init__(self, licences=None, length=10):
        if Counted.alive == licences:
            raise RuntimeError("The licence is in use.")
        self.length = length
        Counted.alive += 1
        Counted.peak = max(Counted.peak, Counted.alive)

    def step(self, action):
        Counted.steps += 1
        return super().step(action)

    def close(self):
        Counted.alive -= 1


class Gamble(gymnasium.Env):
    """Action 0 pays 1. Action 1 pays 2, but sometimes loses `loss`; with `forced`, so does 0."""

    observation_space, action_space = spaces.Discrete(5), spaces.Discrete(2)

    def __init__(self, chance=1e-3, loss=10_000, forced=False):
        self.chance, self.loss, self.forced = chance, loss, forced

    def see(self):
        return int(self.np_random.integers(5))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.see(), {}

    def step(self, action):
        lost = (action or self.forced) and self.np_random.random() < self.chance
        return self.see(), -self.loss if lost else 1.0 + action, True, False, {}

    def worth(self, agent):
        """The agent's true mean return."""
        states = range(5) if agent.layout.observations.sizes else (self.see() for _ in range(2000))
        actions = np.array([agent.act(state) for state in states])
        chance = self.chance * np.maximum(actions, self.forced)
        return float(np.mean((1 - chance) * (1 + actions) - chance * self.loss))


class Savings(Simulator):
    """Spending pays 1 now, and saving pays 3 at the end."""

    observation_space, length = spaces.Discrete(21), 20

    def see(self):
        return self.age

    def reset(self, *, seed=None, options=None):
        self.saved = 0
        return super().reset(seed=seed)

    def step(self, action):
        self.age, self.saved = self.age + 1, self.saved + action
        over = self.age == self.length
        return self.age, 1.0 - action + 3.0 * self.saved * over, over, False, {}
