"""The data that every layer shares."""

from typing import Any, NamedTuple, TypeAlias

# A NumPy or a JAX array: the same records are filled on the host and read in compiled code.
Array: TypeAlias = Any
Parameters: TypeAlias = dict[str, Array]


class Trajectory(NamedTuple):
    """Steps of experience. Every field has the same leading axes, usually [time, copy].

    `next_observation` is what the step really led to, even where the episode ended there.
    """

    observation: Array  # float32 [..., width], laid out by `envs.spaces.Observations`
    mask: Array | None  # bool [..., actions]; None where every action is always legal
    action: Array  # int32, counted from zero
    on_policy: Array  # bool: exploring did not make the action worse than a greedy one
    reward: Array  # float32, in the environment's units
    terminated: Array  # float32: 1 at an end; a fraction where the environment discounts
    truncated: Array  # bool: cut off by a time limit, so the future still counts
    next_observation: Array
    next_mask: Array | None
    idle: Array | None = None  # bool: a vector environment spent this row on a reset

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
    epsilon: Array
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
