"""Environments that several tests share. Workers import this, so it does not import JAX."""

import os
import time

import gymnasium
import numpy as np
from gymnasium import spaces

# Three steps, each paying 1 and adding the action to a total. It ends if the total is even, and
# is cut off otherwise. The observation is (step, total).
SPACE = spaces.Box(0, 9, (2,))


class Modern(gymnasium.Env):
    observation_space, action_space = SPACE, spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.state = np.zeros(2, np.float32)
        return self.state, {}

    def step(self, action):
        self.state += [1, action]  # the same array every time
        over, even = self.state[0] == 3, self.state[1] % 2 == 0
        return self.state, 1.0, bool(over and even), bool(over and not even), {}


class Copying(Modern):
    def step(self, action):
        state, *rest = super().step(action)
        return state.copy(), *rest


class Dice(gymnasium.Env):
    """Take 20, or move on to where 100 is allowed one time in twenty, and 1 otherwise."""

    observation_space = action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = 0
        return 0, {"action_mask": [1, 1]}

    def step(self, action):
        reward, ends = [[20, 0], [100, 1]][self.state][action], (self.state, action) != (0, 1)
        self.state = 1
        return 1, reward, ends, False, {"action_mask": [self.np_random.random() < 0.05, True]}


class Slow(gymnasium.Env):
    observation_space, action_space = spaces.Box(0, 1e9, (1,)), spaces.Discrete(2)

    def __init__(self, fault=None):
        self.fault, self.parent = fault, os.environ["QWELL_TEST_PARENT"]

    def reset(self, *, seed=None, options=None):
        return [os.getpid()], {}

    def step(self, action):
        time.sleep(0.001)
        print("chatter")
        if self.parent != str(os.getpid()):
            if self.fault == "raise":
                raise ZeroDivisionError("the simulator's own message")
            if self.fault == "die":
                os._exit(7)
        return [os.getpid()], 0, True, False, {}
