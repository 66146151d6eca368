"""The tuned half's own simulators. Each has the `rule` that gives its reference."""

import collections
import math

import numpy as np
from gymnasium import spaces

from suite.common import Simulator

MOVES = ((0, 1), (1, 0), (0, -1), (-1, 0))


class Savings(Simulator):
    """Each of 720 hours brings a coin to spend or save. A saved one is worth three at the end."""

    observation_space = spaces.Box(0, 1, (2,))
    action_space = spaces.Discrete(2)
    HOURS = 720

    def begin(self):
        self.coins = 0

    def observe(self):
        return self.time / self.HOURS, self.coins / self.HOURS

    def advance(self, save):
        self.coins += save
        if self.time + 1 < self.HOURS:
            return 1 - save, False
        return 1 - save + 3 * self.coins, True

    @staticmethod
    def rule(seen):
        return 1


class Storage(Simulator):
    """Gas is cheap to store for 200 half-days, and sells for twice as much 330 after that."""

    observation_space = spaces.Box(np.zeros(3, np.float32), np.array([730, 100, 40], np.float32))
    action_space = spaces.Discrete(3)
    HOLD, BUY, SELL = range(3)
    SUMMER_ENDS, WINTER_STARTS, YEAR = 200, 530, 730
    CAPACITY = 100

    def begin(self):
        self.stock = 0
        self.quote(0)

    def quote(self, time):
        if time < self.SUMMER_ENDS:
            usual = 10
        elif time < self.WINTER_STARTS:
            usual = 10.5
        else:
            usual = 20
        self.price = self.chance.gauss(usual, 0.3)

    def observe(self):
        return self.time, self.stock, self.price

    def advance(self, action):
        cash = -0.005 * self.stock
        if action == self.BUY and self.stock < self.CAPACITY:
            fee = 0.5 if self.time < self.SUMMER_ENDS else 12
            cash -= self.price + fee
            self.stock += 1
        elif action == self.SELL and self.stock > 0:
            cash += self.price - 0.5
            self.stock -= 1
        self.quote(self.time + 1)
        return cash, self.time + 1 == self.YEAR

    @classmethod
    def rule(cls, seen):
        time = seen[-1][0]
        if time >= cls.WINTER_STARTS:
            return cls.SELL
        return cls.BUY if 0 < cls.SUMMER_ENDS - time <= cls.CAPACITY else cls.HOLD


class Fishery(Simulator):
    """It has no end. The stock regrows by under 1% a step, so at γ = 0.99 it pays to empty it."""

    observation_space = spaces.Box(0, 1, (1,))
    action_space = spaces.Discrete(3)  # the fleets sent out
    limit = 2000

    def begin(self):
        self.stock = self.chance.uniform(0.2, 0.6)

    def observe(self):
        return (self.stock,)

    def advance(self, fleets):
        catch = 0.01 * fleets * self.stock
        growth = self.chance.uniform(0, 0.01) * self.stock * (1 - self.stock)
        self.stock += growth - catch
        return 100 * catch, False

    @staticmethod
    def rule(seen):
        return int(seen[-1][0] > 0.47)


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


class Prospector(Simulator):
    """A poor seam lies three steps from the camp, and a rich one 40 steps away, round a ridge."""

    observation_space = spaces.Box(0, 1, (2,))
    action_space = spaces.Discrete(4)
    limit = 150
    SEAMS = (((0.3, 0.1), 0.1), ((0.9, 0.15), 1.0))

    def begin(self):
        self.place = self.chance.uniform(0.05, 0.15), self.chance.uniform(0.05, 0.15)

    def observe(self):
        return self.place

    def advance(self, action):
        x, y = (
            min(max(start + self.chance.gauss(0.05 * move, 0.008), 0), 1)
            for start, move in zip(self.place, MOVES[action], strict=True)
        )
        on_ridge = 0.45 < x < 0.55 and y < 0.75
        if not on_ridge:
            self.place = x, y
        for seam, worth in self.SEAMS:
            if math.dist(self.place, seam) < 0.08:
                return worth, True
        return 0, False

    @staticmethod
    def rule(seen):
        north, east, south, _ = range(4)
        x, y = seen[-1]
        if x < 0.6:
            return north if y < 0.8 else east
        if x < 0.87:
            return east
        return south if y > 0.15 else north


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


class Forklift(Simulator):
    """Push a pallet to its bay on a 5 × 5 floor. It cannot be pulled back from a wall."""

    observation_space = spaces.Box(0, 1, (5, 5, 3))  # a plane each for truck, pallet and bay
    action_space = spaces.Discrete(4)
    limit = 40
    FLOOR = tuple(np.ndindex(5, 5))

    def begin(self):
        self.pallet = self.chance.randint(1, 3), self.chance.randint(1, 3)
        free = [cell for cell in self.FLOOR if cell != self.pallet]
        self.truck, self.bay = self.chance.sample(free, 2)

    def observe(self):
        planes = np.zeros((5, 5, 3), np.float32)
        for plane, cell in enumerate((self.truck, self.pallet, self.bay)):
            planes[*cell, plane] = 1
        return planes

    @staticmethod
    def drive(truck, pallet, action):
        down, right = MOVES[action]
        ahead = truck[0] + down, truck[1] + right
        pushed = (pallet[0] + down, pallet[1] + right) if ahead == pallet else pallet
        inside = all(0 <= index < 5 for index in ahead + pushed)
        return (ahead, pushed) if inside else (truck, pallet)

    def advance(self, action):
        self.truck, self.pallet = self.drive(self.truck, self.pallet, action)
        parked = self.pallet == self.bay
        return parked - 0.01, parked

    @classmethod
    def rule(cls, seen):
        """The first move of a shortest solution."""
        truck, pallet, bay = (cls.FLOOR[seen[-1][..., plane].argmax()] for plane in range(3))
        queue = collections.deque((cls.drive(truck, pallet, first), first) for first in range(4))
        visited = set()
        while True:
            state, first = queue.popleft()
            if state[1] == bay:
                return first
            if state not in visited:
                visited.add(state)
                queue.extend((cls.drive(*state, action), first) for action in range(4))
