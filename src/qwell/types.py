"""The data that every layer shares."""

from typing import Any, NamedTuple

import numpy as np

# A NumPy or a JAX array: the same records are filled on the host and read in compiled code.
type Array = Any
type Parameters = dict[str, Array]

PAPER_SIDE = 84  # of an Atari frame, as published
LONG_EPISODE = 1000  # steps; a task with longer ones is costly to evaluate and slow to learn
LINE_LENGTH = 4  # cells, in the lines whose pieces `parts.Board` counts


class ImageLayout(NamedTuple):
    """Where a row holds an image, whose channels come before its sides, after them, or both."""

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


def frame_bytes(width: int, images: tuple[ImageLayout, ...]) -> int:
    """What a row takes with its images as bytes."""
    return 4 * width - 3 * sum(each.columns.stop - each.column for each in images if each.top)


def input_width(categories: tuple[int, ...]) -> int:
    """Of a row with its categories one-hot. A category's entry is its size, and a number's is 0."""
    return sum(max(size, 1) for size in categories)


class TimeStep(NamedTuple):
    """What each environment shows now. Only an agent with an actor state needs the last two."""

    observation: Array
    mask: Array | None
    reward: Array | None = None  # of the step that led here
    is_first: Array | None = None


class Context(NamedTuple):
    """What a network may take in beside the observation. All are float32."""

    last_action: Array
    last_reward: Array
    policy: Array  # the index of the policy that is playing, in a family of them
    novelty: Array | None = None  # how new the observation is to the exploration bonus


class Trajectory(NamedTuple):
    """Transitions. Every field has the same leading axes, usually [time, env].

    | the step                  | discount | is_last |
    | ordinary                  | 1        | False   |
    | reaches a terminal state  | 0        | True    |
    | reaches a time limit      | 1        | True    |
    | loses a life, on Atari    | 0        | False   |
    | hands over the turn       | −1       | False   |

    `envs/vector/serial.py` sets these two, and `runners/compiled_envs.py` for a JAX environment.
    Only self-play has a negative discount: `envs/games/seats.py` says why.
    `next_observation` is what the step really led to, even where the episode ended there.
    """

    observation: Array  # float32 [..., width]
    mask: Array | None  # bool [..., actions]; None where every action is always legal
    action: Array  # int32, counted from zero
    is_greedy: Array  # exploring did not make the action worse than a greedy one
    reward: Array  # float32, in the environment's units
    discount: Array  # float32: the environment's own, which γ multiplies
    is_last: Array
    next_observation: Array
    next_mask: Array | None
    is_padding: Array | None = None  # a vector environment spent this row on a reset
    is_first: Array | None = None  # replay keeps it only for recurrent networks
    context: Context | None = None  # for an agent with an actor state
    core_state: Array | None = None  # [env, size]: a recurrent core's, before the first row
    intrinsic_reward: Array | None = None  # from an exploration bonus

    @property
    def terminated(self) -> Array:
        return self.is_last & (self.discount == 0)

    @property
    def truncated(self) -> Array:
        return self.is_last & (self.discount != 0)


class ExplorationNoise(NamedTuple):
    """The random numbers behind one action in each environment, drawn beforehand and in bulk."""

    explore: Array  # 1 to take a random action, 0 to take a greedy one
    uniform: Array  # in [0, 1): chooses among the candidates
    weights: Array | None = None  # for noisy networks


class Hyperparameters(NamedTuple):
    """The values that may change during a run, or between runs, with nothing compiled again."""

    gamma: float
    epsilon_start: float
    epsilon_end: float
    learning_rate: float = 0.0
    trace_decay: float | None = None


class Timeline(NamedTuple):
    """Where the next rollouts lie in a run. Schedules are functions of it."""

    steps: np.ndarray  # [rollout, time]: the environment steps taken before each step
    ends: np.ndarray  # [rollout]: those taken by the end of each rollout
    elapsed: np.ndarray  # [rollout, time]: the share of the run that is over; 0 if it has no end
    updates: np.ndarray  # [rollout, time]: the updates due so far
    slowdown: np.ndarray  # [rollout]: falls from 1 as 1/√steps, for want of a known end
    episodes: int
    warmup: int
    delay: int  # the steps for which schedules stood still, waiting for the first reward
    has_budget: bool

    @property
    def remaining(self) -> np.ndarray:
        """[rollout]: the share of the run that is still to come."""
        return 1 - np.minimum(self.elapsed[:, 0], 1)


class Schedule(NamedTuple):
    """The scheduled values and the random numbers of one rollout, or of several, stacked."""

    exploration: ExplorationNoise  # [time, env]
    epsilon: Array  # the share of steps that are random
    gamma: Array
    trace_decay: Array | None
    learning_rate: Array
    updates: Array  # how many are due
    draws: dict[str, Any]  # what `Algorithm.draw` gave


class Metrics(NamedTuple):
    """Sums over a rollout's updates, with values in the environment's units."""

    loss: Array
    value: Array
    largest_value: Array  # a maximum, not a sum
