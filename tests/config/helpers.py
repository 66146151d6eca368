"""A small task, and runs that between them use every part."""

import equinox as eqx
import gymnasium
import numpy as np
import optax
from gymnasium import spaces

from qwell.engine.settings import config_for, gather, open_task
from qwell.presets import PRESETS


class Walk(gymnasium.Env):
    observation_space, action_space = spaces.MultiDiscrete([3, 3]), spaces.Discrete(2)

    def __init__(self, pay=1.0):
        self.pay = pay

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.zeros(2, int), {"laps": 0}

    def step(self, action):
        return np.array([action, 2]), self.pay, False, False, {"laps": 1}


def own_network(inputs, outputs, key):
    return eqx.nn.Linear(inputs, outputs, key=key)


def resolved(env=Walk, file=None, **settings):
    given = gather(file, settings)
    with open_task(env, given) as task:
        return config_for(task, given)


RUNS = [{"algo": algo} for algo in PRESETS] + [
    {"learner": "network"},
    {"algo": "dqn", "network": own_network, "optimizer": optax.sgd(0.1)},
    {"algo": "dqn", "optimizer": "sgd", "epsilon_schedule": "per-episode"},
    {"algo": "sarsa", "features": "tiles", "epsilon_schedule": "constant"},
    {"algo": "lspi", "features": "fourier"},
]
