"""A ferry with cars to carry and a tank to fill, as a Python and as a compiled environment.

No default was chosen on it. It serves the suites that time and cross the features.
"""

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.experimental.functional import FuncEnv

LOAD, SAIL, REFUEL = range(3)
DECK, TANK, ARRIVAL = 7, 11, 0.6


def rules(queue, cars, fuel, action, arrives, quay, least=min):
    """The next queue, cars and fuel; the reward; and whether the ferry is stranded."""
    loaded, sails = (action == LOAD) * least(least(queue, DECK - cars), 2), action == SAIL
    reward = sails * (cars - 2.0) - (action == REFUEL) * 1.0 - 0.05 * queue
    left = least(fuel + (action == REFUEL) * 6, TANK) - sails * least(fuel, 3)
    state = (least(queue - loaded + arrives, quay - 1), (1 - sails) * (cars + loaded), left)
    return state, reward, sails & (fuel < 3)


def gauges(quay, countable):
    kind = np.int32 if countable else np.float32
    return spaces.Box(0, np.array([quay - 1, DECK, TANK], kind), dtype=kind)


class Ferry(gymnasium.Env):
    action_space = spaces.Discrete(3)

    def __init__(self, quay=16, countable=False):
        self.quay, self.observation_space = quay, gauges(quay, countable)
        self._kind = self.observation_space.dtype

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = (int(self.np_random.integers(4)), 0, TANK)
        return np.array(self.state, self._kind), {}

    def step(self, action):
        arrives = self.np_random.random() < ARRIVAL
        self.state, reward, stranded = rules(*self.state, action, arrives, self.quay)
        return np.array(self.state, self._kind), reward, stranded, False, {}


class CompiledFerry(FuncEnv):
    action_space = spaces.Discrete(3)

    def __init__(self, quay=16, countable=False):
        self.quay, self.observation_space = quay, gauges(quay, countable)

    def _move(self, state, action, arrives):
        import jax.numpy as jnp

        following, reward, stranded = rules(*state[:3], action, arrives, self.quay, jnp.minimum)
        return jnp.stack([*following, stranded]), reward

    def initial(self, key, params=None):
        import jax

        return jax.numpy.array([jax.random.randint(key, (), 0, 4), 0, TANK, 0])

    def transition(self, state, action, key, params=None):
        import jax

        return self._move(state, action, jax.random.bernoulli(key, ARRIVAL))[0]

    def observation(self, state, key, params=None):
        return state[:3].astype(self.observation_space.dtype)

    def reward(self, state, action, following, key, params=None):
        return self._move(state, action, False)[1]

    def terminal(self, state, key, params=None):
        return state[3] > 0


class KnownFerry(Ferry):
    """With its states numbered and its model in `P`, for `solve`."""

    def __init__(self, quay=16):
        super().__init__(quay, countable=True)
        self.observation_space = spaces.Discrete(quay * (DECK + 1) * (TANK + 1))
        self.P = {
            self._number(state): [self._outcomes(state, action) for action in range(3)]
            for state in np.ndindex(quay, DECK + 1, TANK + 1)
        }

    @staticmethod
    def _number(state):
        return (state[0] * (DECK + 1) + state[1]) * (TANK + 1) + state[2]

    def _outcomes(self, state, action):
        moves = (rules(*state, action, arrives, self.quay) for arrives in (0, 1))
        return [
            (chance, self._number(following), reward, stranded)
            for chance, (following, reward, stranded) in zip(
                (1 - ARRIVAL, ARRIVAL), moves, strict=True
            )
        ]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self._number(self.state), {}

    def step(self, action):
        _, *outcome = super().step(action)
        return self._number(self.state), *outcome


def as_panel(state, numbers):
    """The same gauges as a Dict, with a mask against sailing on an empty tank."""
    queue, cars, fuel = state[:3]
    legal = numbers.array([True, fuel >= 3, True], np.int8)
    return {"queue": queue, "boat": {"cars": cars[None], "fuel": fuel}, "action_mask": legal}


PANEL = spaces.Dict(
    queue=spaces.Discrete(16),
    boat=spaces.Dict(cars=spaces.Box(0, DECK, (1,), np.int32), fuel=spaces.Discrete(TANK + 1)),
    action_mask=spaces.MultiBinary(3),
)


class PanelFerry(gymnasium.ObservationWrapper):
    def __init__(self):
        super().__init__(Ferry(countable=True))
        self.observation_space = PANEL

    def observation(self, observation):
        return as_panel(observation, np)

    def step(self, action):
        assert action != SAIL or self.env.state[2] >= 3, "A masked action was taken."
        return super().step(action)


class CompiledPanelFerry(CompiledFerry):
    def __init__(self):
        super().__init__()
        self.observation_space = PANEL

    def observation(self, state, key, params=None):
        import jax.numpy as jnp

        return as_panel(state, jnp)
