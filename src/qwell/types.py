"""The data that every layer shares."""

from typing import Any, NamedTuple, TypeAlias

# A NumPy or a JAX array: the same records are filled on the host and read in compiled code.
Array: TypeAlias = Any
Parameters: TypeAlias = dict[str, Array]

PAPER_SIDE = 84  # of an Atari frame, as published


class Picture(NamedTuple):
    """Where a row holds a picture, whose channels come before its sides, after them, or both."""

    column: int
    lead: int
    height: int
    width: int
    trail: int
    top: int  # the highest value, where they all fit in a byte; else 0

    @property
    def columns(self) -> slice:
        return slice(self.column, self.column + self.lead * self.height * self.width * self.trail)

    @property
    def side(self) -> int:
        return min(self.height, self.width)


def frame_bytes(width: int, pictures: tuple[Picture, ...]) -> int:
    """What a row takes with its pictures as bytes."""
    return 4 * width - 3 * sum(p.columns.stop - p.column for p in pictures if p.top)


class Cue(NamedTuple):
    """What an agent with memory is told beside an observation. All are float32."""

    begun: Array  # 0 at an episode's first step, where the last action and reward mean nothing
    action: Array
    reward: Array
    member: Array  # which of a family of policies is playing


class Trajectory(NamedTuple):
    """Steps of experience. Every field has the same leading axes, usually [time, copy].

    `next_observation` is what the step really led to, even where the episode ended there.
    """

    observation: Array  # float32 [..., width], laid out by `envs.observations`
    mask: Array | None  # bool [..., actions]; None where every action is always legal
    action: Array  # int32, counted from zero
    on_policy: Array  # bool: exploring did not make the action worse than a greedy one
    reward: Array  # float32, in the environment's units
    terminated: Array  # float32: 1 at an end; a fraction where the environment discounts
    truncated: Array  # bool: cut off by a time limit, so the future still counts
    next_observation: Array
    next_mask: Array | None
    idle: Array | None = None  # bool: a vector environment spent this row on a reset
    cue: Cue | None = None  # for learners that ask
    carry: Array | None = None  # with a cue: [copy, size], as it was before the first row
    novelty: Array | None = None  # the episodic reward, which a learner adds

    @property
    def ended(self) -> Array:
        return (self.terminated == 1) | self.truncated


class Dice(NamedTuple):
    """The random numbers behind one action for each copy, drawn beforehand and in bulk."""

    explore: Array  # 1 to take a random action, 0 to take a greedy one
    pick: Array  # uniform in [0, 1): chooses among the candidates


class Plan(NamedTuple):
    """All that the schedules and the random generator decide about one round of training."""

    dice: Dice  # [time, copy]
    epsilon: Array  # the share of steps that are random
    gamma: Array
    updates: Array  # how many are due
    learning_rate: Array
    target_mix: Array  # share of the online weights that the target takes; 1 is a copy
    importance: Array  # β, the exponent of prioritized replay's weights
    fit_inputs: Array  # whether observation statistics are still being gathered
    draws: dict[str, Array]  # what the learner asked for


class Stats(NamedTuple):
    """Sums over a round's updates, with values in the environment's units."""

    loss: Array
    value: Array
    largest_value: Array  # a maximum, not a sum
