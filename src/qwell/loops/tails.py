"""The rare large rewards that training has seen."""

from dataclasses import dataclass

from qwell.loops.evaluate import LONGEST_EPISODE
from qwell.score import Tail
from qwell.types import Array

MOST_RATE = 1 / 3  # times an episode; any commoner, and even ten episodes show it


@dataclass
class RewardSummary:
    count: int = 0
    episodes: int = 0
    mean: float = 0.0
    squares: float = 0.0  # of the differences from the mean
    least: float | None = None
    most: float | None = None

    def add(self, rewards: Array, episodes: int) -> None:
        if not rewards.size:
            return
        mean, share = float(rewards.mean(dtype=float)), rewards.size / (self.count + rewards.size)
        self.squares += rewards.size * float(rewards.var(dtype=float))
        self.squares += share * self.count * (mean - self.mean) ** 2
        self.mean += share * (mean - self.mean)
        self.count += rewards.size
        self.episodes += episodes
        least, most = float(rewards.min()), float(rewards.max())
        self.least = least if self.least is None else min(self.least, least)
        self.most = most if self.most is None else max(self.most, most)

    def tails(self) -> tuple[Tail, ...]:
        """Each time that an extreme reward came, it added its square, which limits its rate."""
        if self.least is None or self.most is None or self.least == self.most:
            return ()
        episodes = max(self.episodes, self.count / LONGEST_EPISODE, 1)
        sizes = (self.least - self.mean, self.most - self.mean)
        tails = (Tail(size, self.squares / episodes / size**2) for size in sizes if size)
        return tuple(tail for tail in tails if tail.rate < MOST_RATE)
