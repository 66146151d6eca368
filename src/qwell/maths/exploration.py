"""When to explore: ε schedules, and the dice that `policies.behave` acts on."""

from dataclasses import dataclass, field

import numpy as np

from qwell.types import Array, Dice

LONGEST_HOLD = 100
MEAN_HOLD = sum(1 / steps for steps in range(1, LONGEST_HOLD + 1))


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


@dataclass
class Holds:
    """The random action that each copy is in the middle of repeating."""

    left: list[int] = field(default_factory=list)  # steps
    pick: list[float] = field(default_factory=list)


def random_share(epsilon: Array, hold: bool) -> Array:
    """The share of steps that are random, where ε is the chance of beginning a held action."""
    return epsilon * MEAN_HOLD / (epsilon * MEAN_HOLD + 1 - epsilon) if hold else epsilon


def roll(rng: np.random.Generator, epsilon: Array, copies: int, holds: Holds | None) -> Dice:
    """Dice of shape [time, copy] for an ε of shape [time] or [time, copy].

    With `holds`, each random action is repeated n times with probability ∝ 1/n², which carries
    the agent further than dithering does (εz-greedy; Dabney, Ostrovski and Barreto 2021). They
    are changed to those still under way after the last tick.
    """
    ticks = len(epsilon)
    pick = rng.random((ticks, copies), np.float32)
    chance = epsilon.reshape(ticks, -1).astype(np.float32)
    explore = rng.random((ticks, copies), np.float32) < chance
    if holds:
        duration = 1 / np.maximum(rng.random((ticks, copies), np.float32), 1 / LONGEST_HOLD)
        duration = np.where(explore, duration.astype(np.int32), 1)
        if len(going := np.flatnonzero(holds.left)):
            duration[0, going], explore[0, going] = np.array(holds.left)[going], True
            pick[0, going] = np.array(holds.pick)[going]
        # Row k is each copy's k-th decision; find the one in force at every tick.
        ends = duration.cumsum(0)
        begins = np.zeros((ticks + 1, copies), np.int32)
        np.put_along_axis(begins, np.minimum(ends, ticks), 1, axis=0)
        decision = begins[:-1].cumsum(0)
        explore, pick = (np.take_along_axis(drawn, decision, 0) for drawn in (explore, pick))
        holds.left = (ends[decision[-1], np.arange(copies)] - ticks).tolist()
        holds.pick = pick[-1].tolist()
    return Dice(explore.astype(np.float32), pick)
