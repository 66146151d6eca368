"""Turns a stream of rewards into finished episodes."""

from typing import NamedTuple

import numpy as np

from qwell.loops.chunk import Chunk
from qwell.types import Array


class Unfinished(NamedTuple):
    """Each copy's episode so far."""

    reward: Array
    length: Array

    @classmethod
    def empty(cls, copies: int) -> "Unfinished":
        return cls(np.zeros(copies), np.zeros(copies, np.int64))


class Finished(NamedTuple):
    episodes: int
    total_return: float
    longest: int


def tally(unfinished: Unfinished, chunk: Chunk) -> tuple[Unfinished, Finished]:
    ticks, copies = chunk.reward.shape
    # Copy after copy, each closed by a boundary, so that one sum covers every episode.
    boundary = np.ones((copies, ticks + 1), bool)
    boundary[:, :-1] = chunk.ended.T
    rewards = np.zeros(boundary.shape)
    rewards[:, :-1] = chunk.reward.T
    ends = np.flatnonzero(boundary)
    starts = np.concatenate([[0], ends[:-1] + 1])
    returns, lengths = np.add.reduceat(rewards.ravel(), starts), ends - starts + 1
    first, running = starts % (ticks + 1) == 0, ends % (ticks + 1) == ticks
    returns[first] += unfinished.reward
    lengths[first] += unfinished.length
    real = ~running
    if chunk.idle is not None:
        real[real] = ~chunk.idle.T[chunk.ended.T]
    finished = Finished(
        int(real.sum()), float(returns[real].sum()), int(lengths[real].max(initial=0))
    )
    return Unfinished(returns[running], lengths[running] - 1), finished
