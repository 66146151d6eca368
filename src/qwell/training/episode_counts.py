"""Turns a stream of rewards into finished episodes."""

from typing import NamedTuple

import numpy as np

from qwell.runners.interface import Played
from qwell.types import Array


class Unfinished(NamedTuple):
    """Each environment's episode so far."""

    reward: Array
    length: Array

    @classmethod
    def empty(cls, num_envs: int) -> "Unfinished":
        return cls(np.zeros(num_envs), np.zeros(num_envs, np.int64))


class Finished(NamedTuple):
    episodes: int
    total_return: float
    longest: int


def count_episodes(unfinished: Unfinished, played: Played) -> tuple[Unfinished, Finished]:
    steps, num_envs = played.reward.shape
    # One environment after another, each closed by a boundary, so one sum covers all episodes.
    boundary = np.ones((num_envs, steps + 1), bool)
    boundary[:, :-1] = played.is_last.T
    rewards = np.zeros(boundary.shape)
    rewards[:, :-1] = played.reward.T
    ends = np.flatnonzero(boundary)
    starts = np.concatenate([[0], ends[:-1] + 1])
    returns, lengths = np.add.reduceat(rewards.ravel(), starts), ends - starts + 1
    first, running = starts % (steps + 1) == 0, ends % (steps + 1) == steps
    returns[first] += unfinished.reward
    lengths[first] += unfinished.length
    real = ~running
    if played.is_padding is not None:
        real[real] = ~played.is_padding.T[played.is_last.T]
    finished = Finished(
        int(real.sum()), float(returns[real].sum()), int(lengths[real].max(initial=0))
    )
    return Unfinished(returns[running], lengths[running] - 1), finished
