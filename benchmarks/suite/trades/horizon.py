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
