"""When to explore: ε schedules, and the dice that `policies.behave` acts on."""

import numpy as np

from qwell.types import Array, Dice

LONGEST_HOLD = 100


def linear_epsilon(start: float, end: float, elapsed: Array) -> Array:
    """`elapsed` is the share of the schedule's duration that has passed."""
    return start + (end - start) * np.minimum(elapsed, 1.0)


def exponential_epsilon(start: float, end: float, elapsed: Array) -> Array:
    """`elapsed` is counted in time constants."""
    return end + (start - end) * np.exp(-elapsed)


def multiplied_epsilon(start: float, end: float, factor: float, count: Array) -> Array:
    return np.maximum(start * factor ** np.asarray(count, float), end)


def ladder_epsilon(top: float, copies: int) -> Array:
    """εᵢ = ε^(1 + 7i / (N − 1)) for copy i (Horgan et al. 2018). A lone copy gets ε³."""
    return top ** np.linspace(1 if copies > 1 else 3, 8, copies)


def roll(rng: np.random.Generator, epsilon: Array, copies: int, hold: bool) -> Dice:
    """Dice of shape [time, copy] for an ε of shape [time] or [time, copy].

    With `hold`, each random action is repeated n times with probability ∝ 1/n², which carries
    the agent further than dithering does (εz-greedy; Dabney, Ostrovski and Barreto 2021).
    """
    ticks = len(epsilon)
    pick = rng.random((ticks, copies), np.float32)
    explore = rng.random((ticks, copies), np.float32) < epsilon.reshape(ticks, -1).astype(
        np.float32
    )
    if hold:
        duration = 1 / np.maximum(rng.random((ticks, copies), np.float32), 1 / LONGEST_HOLD)
        duration = np.where(explore, duration.astype(np.int32), 1)
        # Row k is each copy's k-th decision; find the one in force at every tick.
        ends = np.minimum(duration.cumsum(0), ticks)
        begins = np.zeros((ticks + 1, copies), np.int32)
        np.put_along_axis(begins, ends, 1, axis=0)
        decision = begins[:-1].cumsum(0)
        explore, pick = (np.take_along_axis(drawn, decision, 0) for drawn in (explore, pick))
    return Dice(explore.astype(np.float32), pick)
