"""A task that needs memory, in Python and in JAX."""

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
from gymnasium import spaces
from gymnasium.experimental.functional import FuncEnv

DELAY = 6
SMALL = {"hidden": [16, 16], "memory_size": 16, "sequence_length": 10, "burn_in": 5}


class Recall(gymnasium.Env):
    """Repeat, at the last step, the sign that the first one showed."""

    observation_space, action_space = spaces.Box(-1, 1, (2,)), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.bit, self.age = self.np_random.integers(2), 0
        return np.float32([2 * self.bit - 1, 0]), {}

    def step(self, action):
        self.age += 1
        over = self.age == DELAY
        return (
            np.float32([0, self.age / DELAY]),
            float(over and action == self.bit),
            over,
            False,
            {},
        )


class JaxRecall(FuncEnv):
    observation_space, action_space = Recall.observation_space, Recall.action_space

    def initial(self, rng, params=None):
        return jax.random.randint(rng, (), 0, 2), jnp.int32(0)

    def transition(self, state, action, rng, params=None):
        return state[0], state[1] + 1

    def observation(self, state, rng, params=None):
        return jnp.array([(2 * state[0] - 1) * (state[1] == 0), state[1] / DELAY])

    def reward(self, state, action, next_state, rng, params=None):
        return (next_state[1] == DELAY) * (action == state[0]) * 1.0

    def terminal(self, state, rng, params=None):
        return state[1] == DELAY
