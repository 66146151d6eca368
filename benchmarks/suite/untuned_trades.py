"""The untuned half's simulators. Do not read this while working on `auto`."""

import functools
import math

import numpy as np
from gymnasium import spaces

from suite.common import Simulator


class Solved(Simulator):
    """A simulator whose best values are known, so that luck can be left out of its score.

    The score is the best expected return, less what each action gave up. It has the return's mean.
    """

    def charge(self, worths, action):
        best = max(worths)
        self.expected = worths[action] - best + (best if self.time == 0 else 0)


class Broker(Solved):
    """Sell a ship within 900 days. A bid comes about once in 60, and lapses unless it is taken."""

    observation_space = spaces.Box(0, np.array([900, 10], np.float32))
    action_space = spaces.Discrete(2)
    DAYS, RATE, SCRAP = 900, 1 / 60, 1
    BIDS = (2, 2.5, 3, 3.5, 4, 5, 6, 8, 10)

    def begin(self):
        self.bid = 0

    def observe(self):
        return self.time, self.bid

    @classmethod
    @functools.cache
    def waiting(cls):
        """What it is worth on each day to keep the ship."""
        values = [cls.SCRAP]
        for _ in range(cls.DAYS - 1):
            gain = sum(max(bid - values[-1], 0) for bid in cls.BIDS) / len(cls.BIDS)
            values.append(values[-1] + cls.RATE * gain)
        return values[::-1]

    def advance(self, accept):
        kept = self.waiting()[self.time]
        self.charge((kept, self.bid or kept), accept)
        if accept and self.bid:
            return self.bid, True
        if self.time + 1 == self.DAYS:
            return self.SCRAP, True
        self.bid = self.chance.choice(self.BIDS) if self.chance.random() < self.RATE else 0
        return 0, False

    @classmethod
    def rule(cls, seen):
        day, bid = seen[-1]
        return int(bid > cls.waiting()[int(day)])


class Marina(Simulator):
    """It has no end. A boat pays once for one of four berths, and keeps it for some 700 steps."""

    observation_space = spaces.Box(0, np.array([4, 10], np.float32))
    action_space = spaces.Discrete(2)
    limit = 1500
    BERTHS, ARRIVAL, DEPARTURE = 4, 0.05, 1 / 700
    FEES = (3, 3, 3, 3.5, 3.5, 4, 4, 10)

    def begin(self):
        self.taken = self.chance.randint(1, self.BERTHS)
        self.fee = 0

    def observe(self):
        return self.taken, self.fee

    @classmethod
    @functools.cache
    def tariff(cls):
        """The best income per step, and the fee that makes up for each berth's being taken."""
        fees = np.array(cls.FEES)
        low, high = 0, fees.max()
        for _ in range(50):
            income = (low + high) / 2
            # At every occupancy, what arrivals and departures add must come to the income.
            costs = [income / (cls.BERTHS * cls.DEPARTURE)]
            for taken in reversed(range(cls.BERTHS)):
                rest = income - cls.ARRIVAL * np.maximum(fees - costs[0], 0).mean()
                if taken:
                    costs.insert(0, rest / (taken * cls.DEPARTURE))
            low, high = (low, income) if rest > 0 else (income, high)
        return income, costs

    def advance(self, accept):
        income, costs = self.tariff()
        paid = gain = 0
        if self.fee and self.taken < self.BERTHS:
            gain = self.fee - costs[self.taken]
            paid = accept * self.fee
            self.taken += accept
        self.expected = income + accept * gain - max(gain, 0)  # ignores where the episode is cut
        event = self.chance.random()
        self.fee = self.chance.choice(self.FEES) if event < self.ARRIVAL else 0
        self.taken -= 1 - event < self.DEPARTURE * self.taken
        return paid, False

    @classmethod
    def rule(cls, seen):
        taken, fee = seen[-1]
        return int(taken < cls.BERTHS and fee > cls.tariff()[1][int(taken)])


class Mutual(Solved):
    """For 800 weeks, pay a dividend or add to the reserve. A claim that it cannot meet is ruin."""

    observation_space = spaces.Box(0, 1, (2,))
    action_space = spaces.Discrete(2)
    WEEKS, CEILING, CLAIM, RISK = 800, 60, 5, 0.16

    def begin(self):
        self.reserve = 15

    def observe(self):
        return self.time / self.WEEKS, max(self.reserve, 0) / self.CEILING

    @classmethod
    @functools.cache
    def worths(cls):
        """The best expected dividends, by week, reserve and action."""
        worths = np.zeros((cls.WEEKS + 1, cls.CEILING + 1, 2))
        kept = np.minimum(np.arange(cls.CEILING + 1)[:, None] + (1, 0), cls.CEILING)
        left = kept - cls.CLAIM
        for week in reversed(range(cls.WEEKS)):
            values = worths[week + 1].max(1)
            after_claim = np.where(left < 0, 0, values[left])
            worths[week] = (1 - cls.RISK) * values[kept] + cls.RISK * after_claim + (0, 1)
        return worths

    def advance(self, pay):
        self.charge(self.worths()[self.time, self.reserve].tolist(), pay)
        self.reserve = min(self.reserve + 1 - pay, self.CEILING)  # the week's premium is 1
        self.reserve -= self.CLAIM * (self.chance.random() < self.RISK)
        return pay, self.reserve < 0 or self.time + 1 == self.WEEKS

    @classmethod
    def rule(cls, seen):
        week, reserve = seen[-1] * (cls.WEEKS, cls.CEILING)
        return cls.worths()[round(week), round(reserve)].argmax()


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


class Aviator(Simulator):
    """A glider earns a little by landing at home. The far field takes a climb in two thermals."""

    observation_space = spaces.Box(0, 1, (2,))
    action_space = spaces.Discrete(3)
    limit = 120
    GLIDE, CIRCLE, BRAKE = range(3)
    THERMALS, WIDTH = (0.2, 0.55), 0.045

    def begin(self):
        self.distance = self.chance.uniform(0, 0.02)
        self.height = self.chance.uniform(0.38, 0.42)

    def observe(self):
        return self.distance, self.height

    @classmethod
    def in_lift(cls, distance):
        return any(abs(distance - thermal) < cls.WIDTH for thermal in cls.THERMALS)

    def advance(self, action):
        circling = 0.08 if self.in_lift(self.distance) else -0.04
        climb = self.chance.gauss((-0.04, circling, -0.1)[action], 0.004)
        self.height = min(max(self.height + climb, 0), 1)
        run = (0.025, 0, 0.01)[action] * self.chance.uniform(0.9, 1.1)
        self.distance = min(self.distance + run, 1)
        if self.distance == 1:
            return 1, True
        landed = self.height == 0
        return 0.1 * (landed and self.distance < 0.12), landed

    @classmethod
    def rule(cls, seen):
        distance, height = seen[-1]
        return cls.CIRCLE if cls.in_lift(distance) and height < 0.92 else cls.GLIDE


class Haulier(Simulator):
    """A mine is 17 stages off, and a tank lasts 14. Fuel must first be left at a depot."""

    observation_space = spaces.Box(0, 1, (3,))  # the place, the tank and the depot's stock
    action_space = spaces.Discrete(4)
    limit = 80
    OUT, BACK, UNLOAD, LOAD = range(4)
    DEPOT, MINE, TANK, DRUM = 4, 17, 14, 2

    def begin(self):
        self.place = self.stock = 0
        self.fuel = self.TANK

    def observe(self):
        return self.place / self.MINE, self.fuel / self.TANK, self.stock / self.TANK

    def advance(self, action):
        if action in (self.OUT, self.BACK):
            self.place = max(self.place + (1 if action == self.OUT else -1), 0)
            self.fuel = max(self.fuel - self.chance.uniform(0.9, 1.06), 0)
            if self.place == 0:
                self.fuel = self.TANK
        elif self.place == self.DEPOT:
            if action == self.UNLOAD:
                left = min(self.DRUM, self.fuel, self.TANK - self.stock)
            else:
                left = -min(self.stock, self.TANK - self.fuel)
            self.fuel -= left
            self.stock += left
        arrived = self.place == self.MINE
        return arrived, arrived or self.fuel == 0

    @classmethod
    def rule(cls, seen):
        outward = [cls.OUT] * cls.DEPOT
        plan = [*outward, cls.UNLOAD, cls.UNLOAD, *[cls.BACK] * cls.DEPOT, *outward, cls.LOAD]
        return plan[len(seen) - 1] if len(seen) <= len(plan) else cls.OUT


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


class Stevedore(Simulator):
    """Lower crates into a 5 × 5 hold, each paid by its area, until one does not fit."""

    observation_space = spaces.Box(0, 1, (5, 5, 2))  # a plane each for the cargo and the next crate
    action_space = spaces.Discrete(5)  # the crate's left edge, moved in if it would overhang
    CRATES = ((1, 1), (1, 2), (2, 1), (2, 2), (3, 1))  # width and height

    def begin(self):
        self.cargo = np.zeros((5, 5), np.float32)
        self.tops = (0,) * 5
        self.crate = self.chance.choice(self.CRATES)

    def observe(self):
        planes = np.zeros((5, 5, 2), np.float32)
        planes[..., 0] = self.cargo
        planes[: self.crate[0], : self.crate[1], 1] = 1
        return planes

    @staticmethod
    def lower(tops, crate, column):
        """The crate's left edge and top, and then the top of every column."""
        width, height = crate
        left = min(column, 5 - width)
        top = max(tops[left : left + width]) + height
        return left, top, (*tops[:left], *[top] * width, *tops[left + width :])

    def advance(self, column):
        width, height = self.crate
        left, top, self.tops = self.lower(self.tops, self.crate, column)
        if top > 5:
            return 0, True
        self.cargo[left : left + width, top - height : top] = 1
        self.crate = self.chance.choice(self.CRATES)
        return width * height, False

    @classmethod
    def worths(cls, tops, crate):
        outcomes = (cls.lower(tops, crate, column) for column in range(5))
        return [0 if top > 5 else math.prod(crate) + cls.value(after) for _, top, after in outcomes]

    @classmethod
    @functools.cache
    def value(cls, tops):
        """The area that best play can expect to add."""
        return sum(max(cls.worths(tops, crate)) for crate in cls.CRATES) / len(cls.CRATES)

    @classmethod
    def rule(cls, seen):
        cargo, crate = np.moveaxis(seen[-1].astype(int), 2, 0)
        tops = tuple((cargo * np.arange(1, 6)).max(1).tolist())
        return np.argmax(cls.worths(tops, (crate[:, 0].sum(), crate[0].sum())))


class Winder(Simulator):
    """Bring a heavy cage to the level that has called it, and hold it there."""

    observation_space = spaces.Box(-2, 2, (3,))  # its height, its speed, and the level
    action_space = spaces.Discrete(3)  # down, coast, up
    limit = 60

    def begin(self):
        self.height = self.chance.uniform(-1, 1)
        self.level = self.chance.uniform(-1, 1)
        self.speed = 0

    def observe(self):
        return self.height, self.speed, self.level

    def advance(self, action):
        self.speed = 0.95 * self.speed + 0.1 * (action - 1) * self.chance.uniform(0.8, 1)
        self.height += 0.1 * self.speed
        if abs(self.height) > 2:
            self.height, self.speed = math.copysign(2, self.height), 0
        return -abs(self.height - self.level) - 0.02 * abs(action - 1), False

    @staticmethod
    def rule(seen):
        """Steer the point where the cage would stop under full braking."""
        height, speed, level = seen[-1].tolist()
        short = level - height - speed * (0.1 + 0.35 * abs(speed))
        return 1 + (short > 0.01) - (short < -0.01)
