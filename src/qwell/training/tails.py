"""The rare large rewards that training has seen."""

from dataclasses import dataclass, field

import numpy as np

from qwell.evaluation.episodes import LONGEST_EPISODE
from qwell.score import ALWAYS_RARE, Tail
from qwell.types import Array

MOST_RATE = 1 / 3  # times an episode; any commoner, and even ten episodes show it


@dataclass
class Extreme:
    """The least or the greatest reward so far, and how many have gone how far that way."""

    sign: int
    origin: float  # the first rewards' mean
    reward: float
    counts: dict[str, int] = field(default_factory=dict)  # by the distance's power of two

    def add(self, rewards: Array) -> None:
        self.reward = self.sign * max(self.sign * self.reward, float((self.sign * rewards).max()))
        distances = self.sign * (rewards - self.origin)
        powers, counts = np.unique(np.frexp(distances[distances > 0])[1], return_counts=True)
        for power, count in zip(map(str, powers), counts.tolist(), strict=True):
            self.counts[power] = self.counts.get(power, 0) + count

    @property
    def count(self) -> int:
        """Of the rewards that went about half as far, or further."""
        top = max(map(int, self.counts), default=0)
        return sum(count for power, count in self.counts.items() if int(power) >= top - 1)


@dataclass
class RewardSummary:
    count: int = 0
    episodes: int = 0
    mean: float = 0.0
    squares: float = 0.0  # of the differences from the mean
    extremes: list[Extreme] = field(default_factory=list)

    def add(self, rewards: Array, episodes: int) -> None:
        if not rewards.size:
            return
        rewards, share = rewards.astype(float), rewards.size / (self.count + rewards.size)
        shift = float(rewards.mean()) - self.mean
        self.squares += rewards.size * float(rewards.var()) + share * self.count * shift**2
        self.mean += share * shift
        self.count += rewards.size
        self.episodes += episodes
        self.extremes = self.extremes or [Extreme(sign, self.mean, self.mean) for sign in (-1, 1)]
        for extreme in self.extremes:
            extreme.add(rewards)

    def tails(self) -> tuple[Tail, ...]:
        episodes, tails = max(self.episodes, self.count / LONGEST_EPISODE, 1), []
        for extreme in self.extremes:
            size = extreme.reward - self.mean
            if not extreme.counts or abs(size) <= 1e-9 * abs(self.mean):
                continue
            # Each time that it came, it added its square, which limits its rate. That says little
            # where large rewards cancel each other, as in buying and selling, so it is counted too.
            rate, counted = self.squares / episodes / size**2, extreme.count / episodes
            if (rate := min(rate, counted) if counted < ALWAYS_RARE else rate) < MOST_RATE:
                tails.append(Tail(size, rate))
        return tuple(tails)
