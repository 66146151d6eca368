"""Tuned simulators with hidden state."""

import math

import numpy as np
from gymnasium import spaces

from suite.common import Simulator


class Courier(Simulator):
    """A parcel's label names one of four docks, once. The van gets there 12 to 20 steps later.

    On the way, taking the lane that a sign shows pays a little.
    """

    observation_space = spaces.Box(0, 1, (9,))  # the label, the sign, and whether it has arrived
    action_space = spaces.Discrete(4)

    def begin(self):
        self.dock = self.chance.randrange(4)
        self.lane = self.chance.randrange(4)
        self.arrival = self.chance.randint(12, 20)

    def observe(self):
        seen = np.zeros(9)
        seen[self.dock] = self.time == 0
        seen[4 + self.lane] = 1
        seen[8] = self.time == self.arrival
        return seen

    def advance(self, action):
        if self.time == self.arrival:
            return action == self.dock, True
        reward = 0.02 * (action == self.lane)
        self.lane = self.chance.randrange(4)
        return reward, False

    @staticmethod
    def rule(seen):
        return seen[0][:4].argmax() if seen[-1][8] else seen[-1][4:8].argmax()


class Inspection(Simulator):
    """Gauge another part, or pass or scrap the lot. It takes some 30 readings to be sure."""

    observation_space = spaces.Box(-np.inf, np.inf, (2,))
    action_space = spaces.Discrete(3)
    GAUGE, PASS, SCRAP = range(3)
    SHIFT, PARTS = 0.25, 80

    def begin(self):
        self.quality = self.chance.choice((-1, 1))
        self.total = 0
        self.gauge()

    def gauge(self):
        self.reading = self.chance.gauss(self.SHIFT * self.quality, 1)
        self.total += self.reading

    def observe(self):
        return self.reading, self.time / self.PARTS

    def advance(self, action):
        if action == self.GAUGE:
            self.gauge()
            self.expected = -0.004
            return self.expected, self.time + 1 == self.PARTS
        verdict = 1 if action == self.PASS else -1
        self.expected = verdict * math.tanh(self.SHIFT * self.total)  # given all the readings
        return verdict * self.quality, True

    @classmethod
    def rule(cls, seen):
        """A sequential test, whose bounds close as the parts run out."""
        total = sum(reading for reading, _ in seen)
        bound = min(7.5, 1.3 * math.sqrt(cls.PARTS - len(seen)))
        if abs(total) < bound:
            return cls.GAUGE
        return cls.PASS if total > 0 else cls.SCRAP


class Pharmacy(Simulator):
    """Among 24 pages of notes, one gives the illness and one may give an allergy.

    After the last, the illness's own drug is right, or the next drug if there is an allergy.
    """

    observation_space = spaces.Box(0, 1, (8,))
    action_space = spaces.Discrete(3)
    PAGES = 24

    def begin(self):
        self.illness = self.chance.randrange(3)
        self.allergic = self.chance.randrange(2)
        self.illness_page, self.allergy_page = self.chance.sample(range(self.PAGES - 4), 2)

    def observe(self):
        page = np.zeros(8)
        page[self.illness] = self.time == self.illness_page
        page[3] = self.allergic and self.time == self.allergy_page
        page[4 + self.chance.randrange(3)] = 1  # a remark of no importance
        page[7] = self.time == self.PAGES
        return page

    def advance(self, drug):
        if self.time < self.PAGES:
            return 0, False
        return drug == (self.illness + self.allergic) % 3, True

    @staticmethod
    def rule(seen):
        notes = np.max(seen, axis=0)
        return (notes[:3].argmax() + int(notes[3])) % 3


class WaterMain(Simulator):
    """A leak starts unseen, and adds 0.4 standard deviations to the meter. Digging mends it."""

    observation_space = spaces.Box(-np.inf, np.inf, (2,))
    action_space = spaces.Discrete(2)
    limit = 400
    RISK, LOSS, DIGGING = 0.005, 0.4, 10

    def begin(self):
        self.leaking = False
        self.dug = True
        self.meter = 0

    def observe(self):
        return self.meter, self.dug

    def advance(self, dig):
        starts = self.chance.random() < self.RISK
        self.leaking = (self.leaking or starts) and not dig
        self.dug = dig
        self.meter = self.chance.gauss(self.LOSS * self.leaking, 1)
        self.expected = -self.LOSS * self.leaking - self.DIGGING * dig
        return -self.meter - self.DIGGING * dig, False

    @classmethod
    def rule(cls, seen):
        """Dig once a leak is likely enough, given the readings since the last dig."""
        last_dig = next(step for step in reversed(range(len(seen))) if seen[step][1])
        odds = 0
        for observation in seen[last_dig + 1 :]:
            odds = (odds + cls.RISK) / (1 - cls.RISK)
            odds *= math.exp(cls.LOSS * (observation.item(0) - cls.LOSS / 2))
        return int(odds > 4)


class Suppliers(Simulator):
    """Place 40 orders. One supplier is on time in 65 cases of 100, and the other in 35."""

    observation_space = spaces.Box(-1, 1, (2,))  # the last order's outcome, under its supplier
    action_space = spaces.Discrete(2)

    def begin(self):
        self.better = self.chance.randrange(2)
        self.outcome = [0, 0]

    def observe(self):
        return self.outcome

    def advance(self, supplier):
        self.expected = 0.65 if supplier == self.better else 0.35
        on_time = self.chance.random() < self.expected
        self.outcome = [0, 0]
        self.outcome[supplier] = 1 if on_time else -1
        return on_time, self.time + 1 == 40

    @staticmethod
    def rule(seen):
        """Either supplier tells as much as the other, so the likelier one is the best choice."""
        return np.sum(seen, axis=0).argmax()


class Dyer(Simulator):
    """A swatch is shown once. Later the cloth darkens, and should be lifted at that shade."""

    observation_space = spaces.Box(0, 1, (3,))  # the swatch, the cloth, and whether it is dipped
    action_space = spaces.Discrete(2)
    TOLERANCE = 0.2

    def begin(self):
        self.swatch = self.chance.uniform(0.1, 0.9)
        self.dipped = self.chance.randint(6, 12)
        self.shade = 0

    def observe(self):
        return self.swatch * (self.time == 0), self.shade, self.time >= self.dipped

    def advance(self, lift):
        if self.time < self.dipped:
            return 0, False
        if lift:
            return max(1 - abs(self.shade - self.swatch) / self.TOLERANCE, 0), True
        self.shade = min(self.shade + self.chance.uniform(0.04, 0.08), 1)
        return 0, self.shade == 1

    @staticmethod
    def rule(seen):
        return int(seen[-1][1] > seen[0][0] - 0.03)


class Skipper(Simulator):
    """A shoal wanders among three grounds, and adds half a standard deviation to the catch.

    The radio gives the last catch on every ground. Changing grounds costs fuel.
    """

    observation_space = spaces.Box(-np.inf, np.inf, (6,))  # the catches, and where the boat is
    action_space = spaces.Discrete(3)
    limit = 120
    SHOAL, WANDER, FUEL = 0.5, 0.015, 0.5

    def begin(self):
        self.shoal = self.chance.randrange(3)
        self.boat = self.chance.randrange(3)
        self.fish()

    def fish(self):
        self.catches = [self.chance.gauss(self.SHOAL * (at == self.shoal), 1) for at in range(3)]

    def observe(self):
        return *self.catches, *(self.boat == ground for ground in range(3))

    def advance(self, ground):
        fuel = self.FUEL * (ground != self.boat)
        self.boat = ground
        if self.chance.random() < self.WANDER:
            self.shoal = (self.shoal + self.chance.choice((1, 2))) % 3
        self.fish()
        self.expected = self.SHOAL * (ground == self.shoal) - fuel
        return self.catches[ground] - fuel, False

    @classmethod
    def rule(cls, seen):
        """Move once another ground is likelier than this one by a margin."""
        belief = [1 / 3] * 3
        for likelihoods in np.exp(cls.SHOAL * np.array(seen)[:, :3]).tolist():
            weights = [prior * each for prior, each in zip(belief, likelihoods, strict=True)]
            scale = (1 - 1.5 * cls.WANDER) / sum(weights)
            belief = [weight * scale + cls.WANDER / 2 for weight in weights]
        return np.argmax(belief + 0.4 * seen[-1][3:])


class Lineman(Simulator):
    """A house's voltage loosely follows one of three phases. After 20 readings, say which."""

    observation_space = spaces.Box(-np.inf, np.inf, (5,))  # the phases, the house, and the time
    action_space = spaces.Discrete(3)
    READINGS, COUPLING = 20, 0.55

    def begin(self):
        self.phase = self.chance.randrange(3)
        self.read()

    def read(self):
        self.phases = [self.chance.gauss(0, 1) for _ in range(3)]
        spread = math.sqrt(1 - self.COUPLING**2)
        self.house = self.chance.gauss(self.COUPLING * self.phases[self.phase], spread)

    def observe(self):
        return *self.phases, self.house, (self.time + 1) / self.READINGS

    def advance(self, phase):
        if self.time + 1 == self.READINGS:
            return phase == self.phase, True
        self.read()
        return 0, False

    @classmethod
    def rule(cls, seen):
        readings = np.array(seen)
        return np.square(readings[:, 3:4] - cls.COUPLING * readings[:, :3]).sum(0).argmin()
