"""The rare large rewards that training has seen."""

import math
from dataclasses import dataclass, field

from qwell.loops.evaluate import LONGEST_EPISODE
from qwell.score import ALWAYS_RARE, Tail
from qwell.types import Array

NEAR = 1 / 3  # of the way from the mean to an extreme
MOST_RATE = 1 / 3  # times an episode; any commoner, and even ten episodes show it


@dataclass
class Extreme:
    """The least or the greatest reward so far, and how many have come near it."""

    sign: int
    reward: float | None = None
    count: int = 0

    def add(self, rewards: Array, mean: float) -> None:
        distances = self.sign * (rewards - mean)
        before = -math.inf if self.reward is None else self.sign * (self.reward - mean)
        if (furthest := float(distances.max())) > before:
            self.reward = mean + self.sign * furthest
            self.count *= before >= NEAR * furthest
        self.count += int((distances >= NEAR * max(before, furthest)).sum())


@dataclass
class RewardSummary:
    count: int = 0
    episodes: int = 0
    mean: float = 0.0
    squares: float = 0.0  # of the differences from the mean
    extremes: list[Extreme] = field(default_factory=lambda: [Extreme(-1), Extreme(1)])

    def add(self, rewards: Array, episodes: int) -> None:
        if not rewards.size:
            return
        rewards, share = rewards.astype(float), rewards.size / (self.count + rewards.size)
        shift = float(rewards.mean()) - self.mean
        self.squares += rewards.size * float(rewards.var()) + share * self.count * shift**2
        self.mean += share * shift
        self.count += rewards.size
        self.episodes += episodes
        for extreme in self.extremes:
            extreme.add(rewards, self.mean)

    def tails(self) -> tuple[Tail, ...]:
        episodes, tails = max(self.episodes, self.count / LONGEST_EPISODE, 1), []
        for extreme in self.extremes:
            size = 0 if extreme.reward is None else extreme.reward - self.mean
            if abs(size) <= 1e-9 * abs(self.mean):
                continue
            # Each time that it came, it added its square, which limits its rate. That says little
            # where large rewards cancel each other, as in buying and selling, so it is counted too.
            rate, counted = self.squares / episodes / size**2, extreme.count / episodes
            if (rate := min(rate, counted) if counted < ALWAYS_RARE else rate) < MOST_RATE:
                tails.append(Tail(size, rate))
        return tuple(tails)
