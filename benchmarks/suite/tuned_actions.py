"""Tasks whose actions have several parts, against which `auto` is developed."""

import numpy as np
from gymnasium import spaces
from scipy.optimize import linear_sum_assignment

from suite.common import Simulator, trade


class Campaigns(Simulator):
    """Eight campaigns share a weekly budget. A week that overspends it earns nothing."""

    COUNT, BUDGET = 8, 10
    observation_space = spaces.Box(0, 1, (COUNT,))
    action_space = spaces.MultiDiscrete([5] * COUNT)
    limit = 30

    def begin(self):
        self.appeal = [self.chance.random() for _ in range(self.COUNT)]

    def observe(self):
        return self.appeal

    def advance(self, spent):
        sales = sum(appeal * each**0.7 for appeal, each in zip(self.appeal, spent, strict=True))
        self.appeal = [0.5 * each + 0.5 * self.chance.random() ** 2 for each in self.appeal]
        return (sales if sum(spent) <= self.BUDGET else 0.0), False

    @staticmethod
    def rule(seen):
        """Each unit goes where it adds most, which is optimal."""
        spent = np.zeros(Campaigns.COUNT, int)
        for _ in range(Campaigns.BUDGET):
            gains = seen[-1] * ((spent + 1) ** 0.7 - spent**0.7)
            spent[np.where(spent < 4, gains, -1).argmax()] += 1
        return spent


class Dispatcher(Simulator):
    """Seven vans each pick one of seven jobs along a road. A job pays once, less the detour."""

    COUNT = 7
    DEPOTS = np.linspace(0, 1, COUNT)
    observation_space = spaces.Box(0, 1, (COUNT,))
    action_space = spaces.MultiDiscrete([COUNT] * COUNT)
    limit = 20

    def begin(self):
        self.jobs = [self.chance.random() for _ in range(self.COUNT)]

    def observe(self):
        return self.jobs

    def advance(self, picks):
        distances = abs(self.DEPOTS - np.take(self.jobs, picks))
        self.begin()
        return len(set(picks)) - 1.5 * distances.sum(), False

    @staticmethod
    def rule(seen):
        return linear_sum_assignment(abs(Dispatcher.DEPOTS[:, None] - seen[-1]))[1]


# The numbers are the floor, the reference and the episodes to score.
TASKS = (
    trade(Campaigns, "coupled", 83.599, 116.1, 100),
    trade(Dispatcher, "coupled", 64.411, 113.52, 100),
)
