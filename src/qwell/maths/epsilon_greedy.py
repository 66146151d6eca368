"""The random numbers behind ε-greedy actions, drawn on the host for many steps at once."""

from dataclasses import dataclass, field

import numpy as np

from qwell.types import Array, ExplorationNoise

LONGEST_HOLD = 100
MEAN_HOLD = sum(1 / steps for steps in range(1, LONGEST_HOLD + 1))


def ladder(top: float, num_envs: int) -> Array:
    """εᵢ = ε^(1 + 7i / (N − 1)) for environment i (Horgan et al. 2018). A lone one gets ε³."""
    return top ** np.linspace(1 if num_envs > 1 else 3, 8, num_envs)


@dataclass
class Holds:
    """The random action that each environment is in the middle of repeating."""

    left: list[int] = field(default_factory=list)  # steps
    pick: list[float] = field(default_factory=list)  # the uniform number that chose it


def random_share(epsilon: Array, hold: bool) -> Array:
    """The share of steps that are random, where ε is the chance of beginning a held action."""
    return epsilon * MEAN_HOLD / (epsilon * MEAN_HOLD + 1 - epsilon) if hold else epsilon


def draw_noise(
    rng: np.random.Generator, epsilon: Array, num_envs: int, holds: Holds | None
) -> ExplorationNoise:
    """Noise of shape [time, env], for an ε of shape [time] or [time, env].

    With `holds`, each random action is repeated n times with probability ∝ 1/n², which carries
    the agent further than dithering does (εz-greedy; Dabney, Ostrovski and Barreto 2021). They
    are changed to those still under way after the last step.
    """
    steps = len(epsilon)
    shape = (steps, num_envs)
    uniform = rng.random(shape, np.float32)
    explore = rng.random(shape, np.float32) < epsilon.reshape(steps, -1).astype(np.float32)
    if holds:
        drawn = 1 / np.maximum(rng.random(shape, np.float32), 1 / LONGEST_HOLD)
        duration = np.where(explore, drawn.astype(np.int32), 1)
        if len(held := np.flatnonzero(holds.left)):
            duration[0, held] = np.array(holds.left)[held]
            explore[0, held] = True
            uniform[0, held] = np.array(holds.pick)[held]
        # Row k is each environment's k-th decision. Find the one in force at every step.
        ends = duration.cumsum(0)
        begins = np.zeros((steps + 1, num_envs), np.int32)
        np.put_along_axis(begins, np.minimum(ends, steps), 1, axis=0)
        decision = begins[:-1].cumsum(0)
        explore = np.take_along_axis(explore, decision, 0)
        uniform = np.take_along_axis(uniform, decision, 0)
        holds.left = (ends[decision[-1], np.arange(num_envs)] - steps).tolist()
        holds.pick = uniform[-1].tolist()
    return ExplorationNoise(explore.astype(np.float32), uniform)
