"""Held-out tasks whose actions have several parts. Whoever tunes `auto` should not read on."""

import functools
import math

import numpy as np
from gymnasium import spaces

from suite.common import Simulator, trade


def clip(value, low, high):
    return low if value < low else high if value > high else value


def every_action(sizes):
    return np.indices(sizes).reshape(len(sizes), -1).T


def drift(grid, means, spread):
    """The chances of moving to each point of `grid`, with a row for each of the normal `means`."""
    weights = np.exp(-0.5 * ((grid - means[:, None]) / spread) ** 2)
    return weights / weights.sum(1, keepdims=True)


class Ventilation(Simulator):
    """Seven rooms each have a fan with six speeds, and meetings that come and go.

    Stale air costs more the fuller the room. Fresh air must be moved, and heated when it is cold
    outside. The fans share a duct, whose resistance adds a little to the bill.
    """

    COUNT, SPEEDS = 7, 6
    BREATH = (0.50, 0.30, 0.42, 0.24, 0.60, 0.36, 0.46)  # what a full room adds to its staleness
    FLUSH = (0.13, 0.08, 0.15, 0.10, 0.17, 0.07, 0.10)  # air changes in a step, for each speed
    BOOKED = (0.10, 0.16, 0.06, 0.20, 0.05, 0.12, 0.08)  # the chance that an empty room fills
    LEAK, FAN, HEAT, DUCT = 0.03, 0.002, 0.08, 0.0006
    observation_space = spaces.Box(0, np.float32([3] * COUNT + [1] * COUNT + [1]))
    action_space = spaces.MultiDiscrete([SPEEDS] * COUNT)
    limit = 60

    def begin(self):
        chance = self.chance
        self.stale = [chance.uniform(0, 0.8) for _ in range(self.COUNT)]
        self.people = [chance.uniform(0.2, 1) * (chance.random() < 0.5) for _ in self.stale]
        self.cold = chance.uniform(0.2, 0.8)

    def observe(self):
        return [*self.stale, *self.people, self.cold]

    def advance(self, speeds):
        chance = self.chance
        flow = sum(speeds)
        cost = self.HEAT * self.cold * flow + self.DUCT * flow**2
        for room, speed in enumerate(speeds):
            people = self.people[room]
            kept = math.exp(-self.LEAK - self.FLUSH[room] * speed)
            stale = self.stale[room] = min(
                3, (self.stale[room] + self.BREATH[room] * people) * kept
            )
            cost += self.FAN * speed**3 + people * min(stale**2, 2 * max(stale, 1) - 1)
            luck, size = chance.random(), chance.uniform(0.2, 1)
            if luck < (0.12 if people else self.BOOKED[room]):
                self.people[room] = 0 if people else size
        self.cold = clip(self.cold + chance.gauss(0, 0.03), 0, 1)
        return -cost, False

    @staticmethod
    def rule(seen, ahead=1.6, idle=0.85):
        """Each fan weighs its bill against the staleness that it leaves, with tuned weights."""
        cls = Ventilation
        stale, people = seen[-1][:-1].reshape(2, -1, 1)
        breath, flush = np.reshape((cls.BREATH, cls.FLUSH), (2, -1, 1))
        speeds = np.arange(cls.SPEEDS)
        after = (stale + breath * people) * np.exp(-cls.LEAK - flush * speeds)
        duct = 2 * cls.DUCT * 12  # what one more speed adds at a typical flow
        bill = cls.FAN * speeds**3 + (cls.HEAT * seen[-1][-1] + duct) * speeds
        return (bill + (ahead * people + idle) * after**2).argmin(1)


class PowerStation(Simulator):
    """Seven generators meet a town's demand for two days, hour by hour.

    Each is off or at one of five loads. Starting one costs, and so does keeping it running. A
    shortfall is bought dearly and a surplus is fined. The last four burn gas, whose price is fixed
    for the episode.
    """

    COUNT, LEVELS = 7, 6
    OUTPUT = (
        (0, 12, 15, 18, 21, 24),
        (0, 10, 12, 14, 16, 18),
        (0, 6, 8, 10, 12, 14),
        (0, 8, 11, 14, 17, 20),
        (0, 4, 6, 8, 10, 12),
        (0, 2, 4, 6, 8, 10),
        (0, 2, 3, 4, 5, 6),
    )
    RUNNING = (8, 7, 5, 6, 4, 2, 1)
    FUEL = (0.7, 0.9, 1.1, 0.8, 1.0, 1.4, 1.6)
    START = (40, 28, 16, 14, 7, 3, 1)
    FIRST_ON_GAS = 3
    GAS_PRICES = (0.7, 0.85, 1.0, 1.2, 1.4)
    SHORTFALL, SURPLUS = 4, 1.5
    MEMORY, GUST, WIDEST = 0.9, 4, 24  # of the swing, which is how far demand is from the usual
    USUAL = tuple(
        56 - 20 * math.cos(math.pi * (hour - 3) / 12) - 7 * math.cos(math.pi * (hour - 2) / 6)
        for hour in range(49)
    )
    observation_space = spaces.Box(-1.5, 1.5, (COUNT + 6,))
    action_space = spaces.MultiDiscrete([LEVELS] * COUNT)
    limit = 48

    @staticmethod
    @functools.cache
    def bills(gas):
        """The hourly cost of each generator at each level."""
        cls = PowerStation
        output = np.array(cls.OUTPUT)
        running, fuel = np.reshape((cls.RUNNING, cls.FUEL), (2, -1, 1))
        bills = running * (output > 0) + fuel * output * (1 + 0.15 * output / output[:, -1:])
        bills[cls.FIRST_ON_GAS :] *= gas
        return bills.tolist()

    def begin(self):
        self.gas = self.chance.choice(self.GAS_PRICES)
        self.swing = clip(self.chance.gauss(0, 8), -self.WIDEST, self.WIDEST)
        self.running = [self.chance.random() < 0.5 for _ in range(self.COUNT)]

    def observe(self):
        demand = self.USUAL[self.time] + self.swing
        angle = math.pi * self.time / 12
        clock = math.sin(angle), math.cos(angle), self.time / self.limit
        return [*self.running, demand / 100, self.swing / self.WIDEST, self.gas, *clock]

    def advance(self, levels):
        bills = self.bills(self.gas)
        cost, lack = 0, self.USUAL[self.time] + self.swing
        for unit, level in enumerate(levels):
            lack -= self.OUTPUT[unit][level]
            cost += bills[unit][level]
            if level and not self.running[unit]:
                cost += self.START[unit]
            self.running[unit] = level > 0
        cost += max(self.SHORTFALL * lack, -self.SURPLUS * lack)
        swing = self.chance.gauss(self.MEMORY * self.swing, self.GUST)
        self.swing = clip(swing, -self.WIDEST, self.WIDEST)
        return -cost / 100, False

    @staticmethod
    @functools.cache
    def plan(gas):
        """The tables of `rule`. A fleet is a set of running generators, as the bits of a number."""
        cls = PowerStation
        units = np.arange(cls.COUNT)
        actions = every_action([cls.LEVELS] * cls.COUNT)
        bills = np.array(cls.bills(gas))[units, actions].sum(1)
        totals = np.array(cls.OUTPUT)[units, actions].sum(1)
        fleets = (actions > 0) @ 2**units
        # Of the actions with the same fleet and output, only the cheapest matters.
        order = bills.argsort(kind="stable")
        kept = order[np.unique((fleets * 1000 + totals)[order], return_index=True)[1]]
        actions, bills, totals, fleets = actions[kept], bills[kept], totals[kept], fleets[kept]
        firsts = np.unique(fleets, return_index=True)[1]
        bits = np.arange(2**cls.COUNT)[:, None] >> units & 1
        starts = (1 - bits) * cls.START @ bits.T
        swings = np.linspace(-cls.WIDEST, cls.WIDEST, 25)
        moves = drift(swings, cls.MEMORY * swings, cls.GUST)
        later = np.zeros((cls.limit, len(swings), len(bits)))
        for hour in range(cls.limit - 1, 0, -1):
            lack = cls.USUAL[hour] + swings[:, None] - totals
            costs = bills + np.maximum(cls.SHORTFALL * lack, -cls.SURPLUS * lack)
            costs = np.minimum.reduceat(costs, firsts, axis=1) + later[hour]
            later[hour - 1] = moves @ (costs[:, None] + starts).min(2)
        return actions, bills, totals, fleets, starts, swings, later

    @staticmethod
    def rule(seen):
        """Dynamic programming, which is optimal but for the grid of swings."""
        cls = PowerStation
        *running, demand, swing, gas, _, _, elapsed = seen[-1].tolist()
        actions, bills, totals, fleets, starts, swings, later = cls.plan(round(gas, 2))
        fleet = sum(2**unit for unit, on in enumerate(running) if on)
        nearest = abs(swings - swing * cls.WIDEST).argmin()
        ahead = starts[fleet] + later[round(elapsed * cls.limit), nearest]
        lack = 100 * demand - totals
        costs = bills + np.maximum(cls.SHORTFALL * lack, -cls.SURPLUS * lack) + ahead[fleets]
        return actions[costs.argmin()]


class WeavingShed(Simulator):
    """Eighteen looms wear as they run, and a worn loom spoils more of its cloth.

    A service makes a loom as new, for the price of its parts and of the day's cloth, whose worth
    varies. Each service in a day costs a little more in overtime than the one before.
    """

    COUNT = 18
    PACE = tuple(0.03 + 0.005 * (7 * loom % 18) for loom in range(18))  # mean wear in a day
    PARTS = tuple(0.2 + 0.1 * (5 * loom % 9) for loom in range(18))
    OVERTIME = 0.015
    MEMORY, SHOCK = 0.8, 0.2  # of the worth of cloth
    observation_space = spaces.Box(0, np.float32([1] * COUNT + [2]))
    action_space = spaces.MultiBinary(COUNT)
    limit = 80

    def begin(self):
        self.wear = [0.7 * self.chance.random() for _ in range(self.COUNT)]
        self.worth = self.chance.uniform(0.6, 1.4)

    def observe(self):
        return [*self.wear, self.worth]

    def advance(self, serviced):
        profit = -self.OVERTIME * sum(serviced) ** 2
        for loom, wear in enumerate(self.wear):
            strain = 2 * self.chance.random()
            if serviced[loom]:
                profit -= self.PARTS[loom]
                self.wear[loom] = 0
            else:
                profit += self.worth * (1 - 0.8 * wear**2)
                self.wear[loom] = min(1, wear + strain * self.PACE[loom])
        self.worth = clip(self.chance.gauss(1 + self.MEMORY * (self.worth - 1), self.SHOCK), 0.2, 2)
        return profit / 10, False

    @staticmethod
    @functools.cache
    def gains():
        """What a service gains before overtime, by loom, wear and worth, from value iteration."""
        cls = WeavingShed
        wears, worths = np.linspace(0, 1, 101), np.linspace(0.2, 2, 37)
        markets = drift(worths, 1 + cls.MEMORY * (worths - 1), cls.SHOCK).T
        ageing = np.zeros((cls.COUNT, 101, 101))
        now = np.arange(101)
        for loom, pace in enumerate(cls.PACE):
            for strain in np.linspace(0.02, 1.98, 50):
                ageing[loom, now, np.minimum(100, now + round(100 * strain * pace))] += 1 / 50
        cloth = (1 - 0.8 * wears[:, None] ** 2) * worths
        parts = np.reshape(cls.PARTS, (-1, 1, 1))
        values = np.zeros((cls.COUNT, *cloth.shape))
        for _ in range(100):
            later = 0.99 * values @ markets
            run, service = cloth + ageing @ later, later[:, :1] - parts
            values = np.maximum(run, service - 5 * cls.OVERTIME)  # the overtime of a third service
        return service - run

    @staticmethod
    def rule(seen):
        """Service the looms that gain most, for as long as the gain pays for the overtime."""
        cls = WeavingShed
        looms = np.arange(cls.COUNT)
        wear = np.rint(100 * seen[-1][:-1]).astype(int)
        gains = cls.gains()[looms, wear, round(20 * (float(seen[-1][-1]) - 0.2))]
        ranks = (-gains).argsort().argsort()
        return (gains > cls.OVERTIME * (2 * ranks + 1)).astype(np.int8)


class FeedMill(Simulator):
    """Six hoppers each tip up to seven sacks into a mixer, from which orders are drawn.

    The mixer should stay half full, and its protein and fibre should match the label. Now and then
    a hopper gets a new delivery, with its own protein, fibre and price.
    """

    COUNT, MOST = 6, 7
    # Protein and fibre, as departures from the label, and the price of a sack.
    USUAL = (
        (-0.8, -0.6, 0.5),  # maize
        (-0.5, 0.1, 0.4),  # barley
        (1.6, -0.4, 0.9),  # soya
        (0.9, 0.8, 0.6),  # sunflower
        (-0.2, 1.0, 0.3),  # bran
        (0.4, -0.5, 0.7),  # peas
    )
    SPREAD = (0.4, 0.4, 0.2)
    CAPACITY, HEEL = 40, 4  # the heel is what cannot be drawn
    PRICE, TOLERANCE, SLACK = 1.5, 0.1, 5  # of feed, of its protein and fibre, and of the level
    observation_space = spaces.Box(-2, 2, (3 * COUNT + 4,))
    action_space = spaces.Box(0, MOST, (COUNT,), np.int64)
    limit = 50
    HALF_RECIPES = every_action([MOST + 1] * (COUNT // 2))

    def delivery(self, hopper):
        pairs = zip(self.USUAL[hopper], self.SPREAD, strict=True)
        return [usual + self.chance.uniform(-spread, spread) for usual, spread in pairs]

    def begin(self):
        self.hoppers = [self.delivery(hopper) for hopper in range(self.COUNT)]
        self.level = self.chance.uniform(14, 26)
        self.protein, self.fibre = (self.chance.uniform(-0.2, 0.2) for _ in range(2))
        self.order = self.chance.uniform(10, 26)

    def observe(self):
        hoppers = [each for hopper in self.hoppers for each in hopper]
        return [*hoppers, self.level / self.CAPACITY, self.protein, self.fibre, self.order / 30]

    def advance(self, sacks):
        chance = self.chance
        mass, cost = self.level + sum(sacks), 0
        protein, fibre = self.level * self.protein, self.level * self.fibre
        for hopper, count in enumerate(sacks):
            its_protein, its_fibre, price = self.hoppers[hopper]
            protein += count * its_protein
            fibre += count * its_fibre
            cost += count * price
            if chance.random() < 0.1:
                self.hoppers[hopper] = self.delivery(hopper)
        self.protein, self.fibre = protein / mass, fibre / mass
        sold = min(self.order, mass - self.HEEL)
        self.level = min(mass - sold, self.CAPACITY)  # the rest spills
        # Both penalties grow as a square at first, and then in proportion.
        rebate = 0.4 * (math.hypot(self.TOLERANCE, self.protein, self.fibre) / self.TOLERANCE - 1)
        cost += 3 * (math.hypot(1, (self.level - self.CAPACITY / 2) / self.SLACK) - 1)
        self.order = clip(chance.gauss(18 + 0.8 * (self.order - 18), 3.5), 6, 30)
        return (sold * (self.PRICE - rebate) - cost) / 10, False

    @staticmethod
    def rule(seen, strict=1.5, steady=0.11):
        """The best of all recipes by a quadratic model of the step, with tuned weights."""
        cls = FeedMill
        hoppers = seen[-1][:-4].reshape(-1, 3).astype(float)
        level, protein, fibre, order = seen[-1][-4:] * (cls.CAPACITY, 1, 1, 30)
        wanted = order + cls.CAPACITY / 2
        quality = (strict * 0.2 * order) ** 0.5 / cls.TOLERANCE / wanted
        weights = np.array((quality, quality, steady**0.5))
        effects = np.column_stack((hoppers[:, :2], np.ones(cls.COUNT))) * weights
        errors = np.array((level * protein, level * fibre, level - wanted)) * weights
        # A sack that stays in the mixer saves buying one later.
        prices = hoppers[:, 2] - 0.45
        # The square of a sum splits, so each half of the hoppers is enumerated on its own.
        half = cls.HALF_RECIPES
        first, second = errors + half @ effects[:3], half @ effects[3:]
        costs = 2 * first @ second.T
        costs += ((first**2).sum(1) + half @ prices[:3])[:, None]
        costs += (second**2).sum(1) + half @ prices[3:]
        return half[list(divmod(costs.argmin(), len(half)))].ravel()


# The numbers are the floor, the reference and the episodes to score.
TASKS = (
    trade(Ventilation, "separate", -118.46, -71.651, 450),
    trade(PowerStation, "coupled", -59.401, -34.842, 100),
    trade(WeavingShed, "separate", 37.511, 109.6, 150),
    trade(FeedMill, "coupled", 12.219, 92.109, 150),
)
