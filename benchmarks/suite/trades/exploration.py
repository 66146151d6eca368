"""Tuned simulators in which random play seldom finds the prize."""

import math

import numpy as np
from gymnasium import spaces

from suite.common import MOVES, Simulator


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


class Commissioning(Simulator):
    """Start a plant in 12 stages, each by one of three switches. A wrong one trips it.

    Six noisy gauges show the stage. The fourth action gives up, for a small call-out fee.
    """

    observation_space = spaces.Box(-np.inf, np.inf, (6,))
    action_space = spaces.Discrete(4)
    limit = 50
    SWITCHES = (2, 0, 1, 1, 0, 2, 1, 0, 0, 2, 2, 1)
    GAUGES = np.sin(np.outer(np.arange(1, 14), (0.5, 1.3, 2.1, 2.9, 3.7, 5.3)))

    def begin(self):
        self.stage = 0

    def observe(self):
        return self.GAUGES[self.stage] + 0.05 * self.np_random.standard_normal(6)

    def advance(self, action):
        if action == 3:
            return 0.05, True
        self.stage = self.stage + 1 if action == self.SWITCHES[self.stage] else 0
        running = self.stage == len(self.SWITCHES)
        return running, running

    @classmethod
    def rule(cls, seen):
        return cls.SWITCHES[np.square(cls.GAUGES - seen[-1]).sum(1).argmin()]


class Pilot(Simulator):
    """Steer a ship up a winding channel for some 60 steps. Only arriving pays."""

    observation_space = spaces.Box(-3, 3, (4,))
    action_space = spaces.Discrete(3)  # starboard, ahead, port
    limit = 120

    def begin(self):
        self.x = 0
        self.y = self.chance.uniform(-0.03, 0.03)
        self.heading = self.chance.uniform(0.6, 1)

    def observe(self):
        return self.x, self.y, math.cos(self.heading), math.sin(self.heading)

    @staticmethod
    def fairway(x):
        return 0.18 * math.sin(2 * math.pi * x)

    def advance(self, helm):
        self.heading += self.chance.gauss(0.35 * (helm - 1), 0.03)
        self.x += 0.04 * math.cos(self.heading)
        self.y += 0.04 * math.sin(self.heading)
        aground = self.x < -0.1 or abs(self.y - self.fairway(self.x)) > 0.14
        arrived = self.x > 2 and not aground
        return arrived, arrived or aground

    @classmethod
    def rule(cls, seen):
        x, y, cosine, sine = seen[-1]
        turn = math.atan2(cls.fairway(x + 0.1) - y, 0.1) - math.atan2(sine, cosine)
        return 1 + (turn > 0.17) - (turn < -0.17)


class Foundry(Simulator):
    """Melt a charge, then keep it in a band of heat for 12 steps running. Only that pays."""

    observation_space = spaces.Box(0, 1, (3,))
    action_space = spaces.Discrete(3)
    limit = 100
    FIRE, REST, VENT = range(3)
    SOAK = 12

    def begin(self):
        self.heat = self.chance.uniform(0, 0.1)
        self.melted = False
        self.soaked = 0

    def observe(self):
        return self.heat, self.melted, self.soaked / self.SOAK

    def advance(self, action):
        change = self.chance.gauss((0.06, -0.02, -0.17)[action], 0.005)
        self.heat = min(max(self.heat + change, 0), 1)
        self.melted = self.melted or self.heat > 0.9
        in_band = self.melted and 0.45 < self.heat < 0.65
        self.soaked = self.soaked + 1 if in_band else 0
        cast = self.soaked == self.SOAK
        return cast, cast

    @classmethod
    def rule(cls, seen):
        heat, melted, _ = seen[-1]
        if not melted or heat < 0.52:
            return cls.FIRE
        return cls.VENT if heat > 0.68 else cls.REST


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
