"""What the host loop and the compiled loop have in common."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np

from qwell.envs.layout.rows import Layout
from qwell.learners import Learner
from qwell.maths import policies
from qwell.models import mind as minds
from qwell.types import Array, Cue, Dice, Parameters, Plan, Stats, Trajectory

# Told the steps taken so far, between rounds; it returns True to cut the chunk short.
Pulse: TypeAlias = Callable[[int], bool]


class Chunk(NamedTuple):
    """What some rounds leave for the log."""

    reward: Array  # [time, copy]
    ended: Array
    idle: Array | None
    stats: Array  # [round, len(Stats)]

    @property
    def totals(self) -> Stats:
        each = Stats(*self.stats.T.astype(float))
        return Stats(each.loss.sum(), each.value.sum(), each.largest_value.max())


class Loop(Protocol):
    world: Any  # the environments' state, where it can be saved

    def start(self, rng: np.random.Generator) -> None:
        """Begin a new episode in every copy."""

    def advance(
        self, state: Any, plan: Plan, steps: int, rng: np.random.Generator, pulse: Pulse
    ) -> tuple[Any, Chunk]:
        """Play and learn the planned rounds. This uses up `state`."""


def choose(
    q: Any,
    parameters: Parameters,
    observation: Array,
    mask: Array | None,
    dice: Dice,
    noise: Array | None,
    mind: Array | None,
) -> tuple[Array, Array, Cue | None, Array | None]:
    """The action and whether it is greedy; and given a mind, the cue and the next mind."""
    if mind is None:
        return *policies.behave(q(parameters, observation, noise), mask, dice), None, None
    values, cue, carry = minds.think(q, parameters, observation, mind, noise)
    action, on_policy = policies.behave(values, mask, dice)
    return action, on_policy, cue, minds.after_action(cue, carry, action)


def example_round(
    learner: Learner, layout: Layout, rollout: int, copies: int, idles: bool
) -> Trajectory:
    """Zeros in the shape of a round."""
    shape = (rollout, copies)
    observation = np.zeros((*shape, layout.width), np.float32)
    mask = np.zeros((*shape, layout.actions.count), bool) if layout.masked else None
    number, flag = np.zeros(shape, np.float32), np.zeros(shape, bool)
    action, idle = np.zeros(shape, np.int32), flag if idles else None
    steps = Trajectory(
        observation, mask, action, flag, number, number, flag, observation, mask, idle
    )
    if not learner.cued:
        return steps
    carry = minds.carry_of(minds.blank(learner.q, copies))
    return steps._replace(cue=Cue(number, number, number, number), carry=carry)


def known_mask(next_mask: Array | None, mask: Array | None) -> Array | None:
    """Environments often blank the mask on an episode's last step; the one before must serve."""
    if next_mask is None:
        return None
    return next_mask | (mask & ~next_mask.any(-1, keepdims=True))
