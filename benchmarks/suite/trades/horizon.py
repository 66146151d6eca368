"""Tuned simulators whose rewards come late."""

import functools

import numpy as np
from gymnasium import spaces

from suite.common import Simulator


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


class Apprentice(Simulator):
    """Take the day's job, or study. A day of study takes 200 days or more to earn back."""

    observation_space = spaces.Box(0, np.inf, (3,))
    action_space = spaces.Discrete(2)
    DAYS, FEES = 800, (0.8, 1.0, 1.2)

    def begin(self):
        self.lessons = 0
        self.fee = self.chance.choice(self.FEES)

    def observe(self):
        return self.time, self.lessons, self.fee

    @staticmethod
    def wage(fee, lessons):
        return fee * (1 + lessons / 200)

    def advance(self, study):
        pay = 0 if study else self.wage(self.fee, self.lessons)
        self.lessons += study
        self.fee = self.chance.choice(self.FEES)
        return pay, self.time + 1 == self.DAYS

    @classmethod
    @functools.cache
    def values(cls):
        """The best expected earnings from each day and number of lessons."""
        values = np.zeros((cls.DAYS + 1, cls.DAYS + 1))
        wages = cls.wage(np.array(cls.FEES)[:, None], np.arange(cls.DAYS))
        for day in reversed(range(cls.DAYS)):
            tomorrow = values[day + 1]
            values[day, :-1] = np.maximum(wages + tomorrow[:-1], tomorrow[1:]).mean(0)
        return values

    @classmethod
    def rule(cls, seen):
        day, lessons, fee = seen[-1]
        without, with_lesson = cls.values()[int(day) + 1, int(lessons) :][:2]
        return int(with_lesson - without > cls.wage(fee, lessons))


class Turbine(Simulator):
    """It has no end. Running hard in a gale brings on an overhaul, hundreds of steps later."""

    observation_space = spaces.Box(0, 1, (2,))
    action_space = spaces.Discrete(3)  # parked, derated, full
    limit = 1500
    OVERHAUL = 120

    def begin(self):
        self.fatigue = self.chance.random()
        self.wind = self.chance.random()

    def observe(self):
        return self.wind, self.fatigue

    @staticmethod
    def damage(level, wind):
        """In money: its part of the next overhaul."""
        return 1.2 * level**2 * wind**4

    def advance(self, level):
        income = level * self.wind
        damage = self.damage(level, self.wind)
        self.expected = income - damage  # so that the score ignores where the episode is cut
        overhauls, self.fatigue = divmod(self.fatigue + damage / self.OVERHAUL, 1)
        self.wind = self.chance.random()
        return income - self.OVERHAUL * overhauls, False

    @classmethod
    def rule(cls, seen):
        wind = seen[-1][0]
        return max(range(3), key=lambda level: level * wind - cls.damage(level, wind))


class Plantation(Simulator):
    """The first step picks a species for the soil, and the timber is sold 300 steps later.

    In between come small offers for grazing, which action 1 accepts.
    """

    observation_space = spaces.Box(-1, 1, (6,))
    action_space = spaces.Discrete(3)
    SEEDLINGS = (0, 5, 10)  # the cost of scrub, pine and oak
    ROTATION = 300

    def begin(self):
        self.soil = self.chance.random()
        self.species = None
        self.offer = 0

    def observe(self):
        planted = [self.species == species for species in range(3)]
        return self.time / self.ROTATION, self.soil, self.offer, *planted

    @staticmethod
    def timber(species, soil):
        return 10 + (0, 30 * (1 - soil), 40 * soil)[species]

    def advance(self, action):
        if self.species is None:
            self.species = action
            cash = -self.SEEDLINGS[action]
        else:
            cash = 0.05 * self.offer * (action == 1)
        self.offer = self.chance.uniform(-1, 1)
        felled = self.time + 1 == self.ROTATION
        return cash + felled * self.timber(self.species, self.soil), felled

    @classmethod
    def rule(cls, seen):
        _, soil, offer = seen[-1][:3]
        if len(seen) > 1:
            return int(offer > 0)
        return max(range(3), key=lambda kind: cls.timber(kind, soil) - cls.SEEDLINGS[kind])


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
