"""Tuned simulators with noisy rewards and irrelevant features."""

import math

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


class Dealer(Simulator):
    """Be short, flat or long, at a cost per trade. Two of 40 slow indicators predict a little."""

    observation_space = spaces.Box(-np.inf, np.inf, (41,))  # the last is the position
    action_space = spaces.Discrete(3)
    limit = 200
    PERSISTENCE, SPREAD = 0.9, 0.3

    def begin(self):
        self.indicators = self.np_random.standard_normal(40, np.float32)
        self.position = 0

    def observe(self):
        return np.append(self.indicators, self.position)

    @staticmethod
    def drift(indicators):
        return 0.2 * float(indicators[9] - indicators[26])

    def advance(self, action):
        cost = self.SPREAD * abs(action - 1 - self.position)
        self.position = action - 1
        drift = self.drift(self.indicators)
        self.expected = self.position * drift - cost
        news = math.sqrt(1 - self.PERSISTENCE**2) * self.np_random.standard_normal(40, np.float32)
        self.indicators = self.PERSISTENCE * self.indicators + news
        return self.position * self.chance.gauss(drift, 2.5) - cost, False

    @classmethod
    def rule(cls, seen):
        """Follow the drift once it is outside a band, and otherwise hold."""
        drift = cls.drift(seen[-1])
        return 1 + int(np.sign(drift) if abs(drift) > 0.12 else seen[-1][-1])


class Canvasser(Simulator):
    """Call on a lead four times, with one of three pitches. A sale is rare, and comes at the end.

    Each call has a best pitch, which two of the lead's 60 traits decide.
    """

    observation_space = spaces.Box(0, 1, (64,))  # the traits, and which call it is
    action_space = spaces.Discrete(3)
    TELLING = ((5, 33), (48, 17), (33, 52), (21, 5))

    def begin(self):
        self.lead = np.zeros(64, np.float32)
        self.lead[:60] = self.np_random.random(60) < 0.4
        self.interest = 0.02

    def observe(self):
        seen = self.lead.copy()
        seen[60 + min(self.time, 3)] = 1
        return seen

    @classmethod
    def best_pitch(cls, lead, call):
        first, second = cls.TELLING[call]
        return (call + (2 if lead[first] else int(lead[second]))) % 3

    def advance(self, pitch):
        self.interest += 0.05 * (pitch == self.best_pitch(self.lead, self.time))
        last = self.time == 3
        self.expected = last * self.interest
        return last and self.chance.random() < self.interest, last

    @classmethod
    def rule(cls, seen):
        return cls.best_pitch(seen[-1], len(seen) - 1)
