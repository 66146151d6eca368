"""One episode on two states, where action 1 is never taken in state 1. γ is a half."""

import jax
from probes import trajectory

_STEPS = trajectory(
    [1, 0, 8],
    terminated=[0, 0, 1],
    observation=[0, 0, 1],
    action=[0, 1, 0],
    next_observation=[0, 1, 1],
)
STEPS = jax.tree.map(lambda x: x[:, 0], _STEPS)
