"""Tasks whose actions have several parts, and whose values are known."""

import gymnasium
import jax.numpy as jnp
import numpy as np
from gymnasium import spaces
from gymnasium.experimental.functional import FuncEnv


class Dials(gymnasium.Env):
    """For two steps, each dial pays 1 at the level that is shown. The last may not be at 2."""

    observation_space = spaces.MultiDiscrete([3, 2])
    action_space = spaces.MultiDiscrete([3, 3, 4])

    def __init__(self, masked=False):
        self.info = {"action_mask": ([1, 1, 1], [1, 1, 1], [1, 1, 0, 1])} if masked else {}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.age, self.shown = 0, int(self.np_random.integers(3))
        return np.array([self.shown, 0]), self.info

    def step(self, action):
        assert self.action_space.contains(action)
        assert not (self.info and action[2] == 2)
        self.age += 1
        reward = float((action == self.shown).sum())
        return np.array([self.shown, 1]), reward, self.age == 2, False, self.info


class ManyDials(Dials):
    action_space = spaces.MultiDiscrete([3] * 6)


class JaxDials(FuncEnv):
    """One step, whose best action is [1, 0, 1, …]."""

    observation_space = spaces.Box(0, 1, (1,))
    action_space = spaces.MultiBinary(14)

    def initial(self, rng, params=None):
        return jnp.zeros(1)

    def transition(self, state, action, rng, params=None):
        return state + 1

    def observation(self, state, rng, params=None):
        return state

    def reward(self, state, action, next_state, rng, params=None):
        return (action != np.arange(14) % 2).sum()

    def terminal(self, state, rng, params=None):
        return state[0] > 0


class Agreement(gymnasium.Env):
    """Two parts pay only if they agree: 1 at level 0 and 2 at level 2, where a miss costs 6."""

    observation_space = spaces.Box(0, 1, (1,))
    action_space = spaces.MultiDiscrete([3, 3])
    PAYS = np.array([[1, 0, -6], [0, 0, -6], [-6, -6, 2]])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.zeros(1, np.float32), {}

    def step(self, action):
        return np.ones(1, np.float32), self.PAYS[tuple(action)], True, False, {}


class Mixer(gymnasium.Env):
    """One step. The best valves follow the reading, and the best pump is 1."""

    observation_space = spaces.Box(-1, 1, (1,))
    action_space = spaces.Dict(pump=spaces.Discrete(3), valves=spaces.Box(-1, 1, (2,)))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.reading = self.np_random.uniform(-1, 1, 1).astype(np.float32)
        return self.reading, {}

    def step(self, action):
        assert self.action_space.contains(action)
        misses = action["valves"] - self.reading * [0.8, -0.4]
        return self.reading, (action["pump"] == 1) - np.abs(misses).sum(), True, False, {}
