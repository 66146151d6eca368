"""Rollouts whose rewards say where they came from."""

import jax
import numpy as np
from probes import trajectory


def numbered(first, rollout, num_envs):
    """Each reward is 100 × its step + its environment."""
    steps = trajectory(100 * np.arange(first, first + rollout))
    steps = jax.tree.map(lambda x: np.repeat(x, num_envs, 1), steps)
    return steps._replace(reward=steps.reward + np.arange(num_envs, dtype=np.float32))
