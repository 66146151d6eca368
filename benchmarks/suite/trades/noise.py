"""Tuned simulators with noisy rewards and irrelevant features."""

import numpy as np
from gymnasium import spaces

from suite.common import Simulator


class Mailing(Simulator):
    """Send each customer nothing, a letter or a coupon. Four of 64 features matter, faintly."""

    observation_space = spaces.Box(-np.inf, np.inf, (64,))
    action_space = spaces.Discrete(3)
    CUSTOMERS = 50

    def begin(self):
        self.customer = self.np_random.standard_normal(64, np.float32)

    def observe(self):
        return self.customer

    @staticmethod
    def gains(customer):
        letter = 0.5 * customer[7] + 0.3 * customer[22] - 0.1
        coupon = 0.6 * abs(customer[41]) - 0.3 * customer[58] - 0.55
        return 0, letter, coupon

    def advance(self, action):
        self.expected = float(self.gains(self.customer)[action])
        self.begin()
        return self.chance.gauss(self.expected, 4), self.time + 1 == self.CUSTOMERS

    @classmethod
    def rule(cls, seen):
        return np.argmax(cls.gains(seen[-1]))


class Bearings(Simulator):
    """Run a bearing or replace it. Failures are rare and dear, and one of 50 sensors shows wear."""

    observation_space = spaces.Box(0, 1, (50,))
    action_space = spaces.Discrete(2)
    limit = 400
    WEAR_SENSOR = 31

    def begin(self):
        self.wear = self.chance.uniform(0, 0.5)

    def observe(self):
        sensors = self.np_random.random(50, np.float32)
        sensors[self.WEAR_SENSOR] = self.wear
        return sensors

    def advance(self, replace):
        if replace:
            self.wear = 0
            self.expected = -10
            return self.expected, False
        risk = 0.05 * self.wear**3
        self.expected = -100 * risk
        if self.chance.random() < risk:
            self.wear = 0
            return -100, False
        self.wear = min(self.wear + self.chance.uniform(0, 0.02), 1)
        return 0, False

    @classmethod
    def rule(cls, seen):
        return int(seen[-1][cls.WEAR_SENSOR] > 0.41)


class Claims(Simulator):
    """An audit costs 1 and, rarely, recovers 50. Two of a claim's 80 features matter, jointly."""

    observation_space = spaces.Box(0, 1, (80,))
    action_space = spaces.Discrete(2)
    limit = 100

    def begin(self):
        self.claim = self.np_random.random(80, np.float32)

    def observe(self):
        return self.claim

    @staticmethod
    def suspect(claim):
        return claim[12] > 0.55 and claim[67] < 0.45

    def advance(self, audit):
        risk = 0.07 if self.suspect(self.claim) else 0.004
        fraud = self.chance.random() < risk
        self.expected = audit * (50 * risk - 1)
        self.begin()
        return audit * (50 * fraud - 1), False

    @classmethod
    def rule(cls, seen):
        return int(cls.suspect(seen[-1]))
