"""Small tasks that `auto`'s first settings cannot do, each for one reason."""

import gymnasium
import numpy as np
from gymnasium import spaces
from probes import training_of

from qwell.auto.review import Review
from qwell.training.evaluating import PeriodicEvaluation


class Timed(gymnasium.Env):
    action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.age, self.secret = 0, int(self.np_random.integers(2))
        return self.see(), {}

    def step(self, action):
        reward, ends = self.pay(action)
        self.age += 1
        return self.see(), float(reward), bool(ends), False, {}


class Bond(Timed):
    """Take 1 now, or 2 after 150 steps, which at γ 0.99 is worth 0.44."""

    observation_space = spaces.Discrete(152)

    def see(self):
        return self.age

    def pay(self, action):
        if self.age == 0 and action == 0:
            return 1, True
        return 2 * (self.age == 150), self.age == 150


class Cue(Timed):
    """The first observation shows the action that pays, seven steps later."""

    observation_space = spaces.Discrete(4)

    def see(self):
        return self.secret if self.age == 0 else 2 + (self.age >= 7)

    def pay(self, action):
        return self.age == 7 and action == self.secret, self.age == 7


class CuedBond(Timed):
    """Take 1 now, or 1.6 for naming the second observation after 110 steps. A guess earns 0.8."""

    observation_space = spaces.Box(0, 1, (3,))

    def see(self):
        return np.float32([self.age == 1 and self.secret, self.age / 111, self.age == 110])

    def pay(self, action):
        if self.age == 0 and action == 0:
            return 1, True
        return 1.6 * (self.age == 110 and action == self.secret), self.age == 110


class Lock(Timed):
    """Twenty right actions in a row pay 1. A wrong first one pays 0.1, and any other nothing."""

    observation_space = spaces.Box(0, 1, (2,))
    CODE = (1, 0, 0, 1, 0, 1, 1, 0, 1, 0, 1, 1, 0, 0, 1, 0, 1, 0, 0, 1)

    def see(self):
        return np.float32([self.age / 20, self.CODE[self.age % 20]])

    def pay(self, action):
        if action != self.CODE[self.age]:
            return 0.1 * (self.age == 0), True
        return self.age == 19, self.age == 19


class Haystack(Timed):
    """Of 20 values that are drawn afresh at each step, the first says which action pays."""

    observation_space = spaces.Box(-np.inf, np.inf, (20,))

    def see(self):
        self.seen = self.np_random.standard_normal(20, np.float32)
        return self.seen

    def pay(self, action):
        return self.np_random.normal(action * self.seen[0], 2), self.age == 9


class Walk(Timed):
    """It is easy: all is observed, and each step to the right pays at once."""

    observation_space = spaces.Box(-np.inf, np.inf, (1,))

    def reset(self, *, seed=None, options=None):
        self.place = 0.0
        return super().reset(seed=seed)

    def see(self):
        return np.float32([self.place])

    def pay(self, action):
        self.place += 2 * action - 1 + self.np_random.normal(0, 0.1)
        return self.place, self.np_random.random() < 0.2


def play(agent, env, episodes=40, reset=True):
    """The mean return, through the public interface."""
    total = 0
    for seed in range(episodes):
        (observation, _), over = env.reset(seed=seed), False
        if reset:
            agent.reset()
        while not over:
            observation, reward, over, _, _ = env.step(agent.act(observation))
            total += reward
    return total / episodes


def review_of(env, steps=6000, **settings):
    training = training_of(env, steps=steps, **settings)
    evaluation = PeriodicEvaluation(training)
    training.run([evaluation])
    training.task.allowance = lambda budget: np.inf
    return Review(training, evaluation, evaluation.best_agent())
