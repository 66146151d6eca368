"""The untuned half's own simulators. Do not read this while working on `auto`."""

import functools
import math

import numpy as np
from gymnasium import spaces

from suite.common import MOVES, Simulator


class Harbour(Simulator):
    """It has no end. Silt eats into the dues, and dredging takes over 100 steps to earn back.

    A dredger passes about once in 25 steps, and quotes a price.
    """

    observation_space = spaces.Box(0, np.array([1, 160], np.float32))
    action_space = spaces.Discrete(2)
    limit = 1500

    def begin(self):
        self.silt = self.chance.uniform(0, 0.6)
        self.quote = 0

    def observe(self):
        return self.silt, self.quote

    def advance(self, hire):
        cash = 1 - self.silt - hire * self.quote
        if hire and self.quote:
            self.silt = 0
        self.silt = min(self.silt + self.chance.uniform(0, 0.002), 1)
        self.quote = self.chance.uniform(100, 160) if self.chance.random() < 0.04 else 0
        return cash, False

    @staticmethod
    def rule(seen):
        """The lower the quote, the less silt it takes."""
        silt, quote = seen[-1]
        return int(quote > 0 and silt > 0.36 + 0.005 * (quote - 100))


class Advertiser(Simulator):
    """A budget buys 30 of 900 slots, which are offered in turn. A few reach far more people."""

    observation_space = spaces.Box(0, np.array([1, 1, 8], np.float32))
    action_space = spaces.Discrete(2)
    SLOTS, BUDGET = 900, 30
    REACHES = (0.5,) * 40 + (1,) * 30 + (2,) * 18 + (3,) * 9 + (8,) * 3

    def begin(self):
        self.budget = self.BUDGET
        self.reach = self.chance.choice(self.REACHES)

    def observe(self):
        return self.time / self.SLOTS, self.budget / self.BUDGET, self.reach

    @classmethod
    @functools.cache
    def values(cls):
        """The best expected reach from each slot and budget."""
        values = np.zeros((cls.SLOTS + 1, cls.BUDGET + 1))
        reaches = np.array(cls.REACHES)[:, None]
        for slot in reversed(range(cls.SLOTS)):
            later = values[slot + 1]
            values[slot, 1:] = np.maximum(reaches + later[:-1], later[1:]).mean(0)
        return values

    def advance(self, buy):
        reached = buy * self.reach
        self.budget -= buy
        self.reach = self.chance.choice(self.REACHES)
        return reached, self.budget == 0 or self.time + 1 == self.SLOTS

    @classmethod
    def rule(cls, seen):
        slot, budget, reach = seen[-1] * (cls.SLOTS, cls.BUDGET, 1)
        spent, kept = cls.values()[round(slot) + 1, round(budget) - 1 :][:2]
        return int(reach > kept - spent)


class Warden(Simulator):
    """Rats spoil an island's crop for 1,000 nights, unless they are trapped until none can breed.

    That takes hundreds of nights, and costs more than the damage meanwhile. Dark nights are best.
    """

    observation_space = spaces.Box(0, 1, (3,))
    action_space = spaces.Discrete(3)  # the lines of traps set
    NIGHTS, FEWEST = 1000, 0.1
    DARKNESS = (0.2, 0.4, 0.6, 0.8, 1)

    def begin(self):
        self.rats = self.chance.uniform(0.8, 1)
        self.darkness = self.chance.choice(self.DARKNESS)

    def observe(self):
        return self.time / self.NIGHTS, self.rats, self.darkness

    @classmethod
    def night(cls, rats, darkness, lines):
        """The rats that are left, and the night's cost."""
        left = rats * (1 + 0.005 * (1 - rats) - 0.012 * darkness * lines)
        return left * (left >= cls.FEWEST), 0.5 * rats + 0.6 * lines

    def advance(self, lines):
        self.rats, cost = self.night(self.rats, self.darkness, lines)
        self.darkness = self.chance.choice(self.DARKNESS)
        return -cost, self.time + 1 == self.NIGHTS

    @classmethod
    @functools.cache
    def costs(cls):
        """A grid of numbers of rats, and the least expected cost from each on each night."""
        grid = np.append(0, np.geomspace(cls.FEWEST, 1, 400))
        darkness = np.array(cls.DARKNESS)[:, None]
        left, cost = cls.night(grid[:, None, None], darkness, np.arange(3))
        costs = np.zeros((cls.NIGHTS + 1, len(grid)))
        for night in reversed(range(cls.NIGHTS)):
            costs[night] = (cost + np.interp(left, grid, costs[night + 1])).min(2).mean(1)
        return grid, costs

    @classmethod
    def rule(cls, seen):
        time, rats, darkness = seen[-1].tolist()
        grid, costs = cls.costs()
        left, cost = cls.night(rats, darkness, np.arange(3))
        return (cost + np.interp(left, grid, costs[round(time * cls.NIGHTS) + 1])).argmin()


class Storeman(Simulator):
    """A slip says, once, to which of three bays one of three goods has moved.

    Now and then an order asks for a good, and only the bay on its latest slip pays.
    """

    observation_space = spaces.Box(0, 1, (9,))  # the slip's good, its bay, and the good ordered
    action_space = spaces.Discrete(3)
    STEPS = 40

    def begin(self):
        self.bays = {}
        self.open_post()

    def open_post(self):
        self.moved = self.ordered = None
        event = self.chance.random()
        if event < 0.2 or not self.bays:
            self.moved = self.chance.randrange(3)
            self.bays[self.moved] = self.chance.randrange(3)
        elif event < 0.4:
            self.ordered = self.chance.choice(list(self.bays))

    def observe(self):
        seen = np.zeros(9)
        if self.moved is not None:
            seen[self.moved] = seen[3 + self.bays[self.moved]] = 1
        if self.ordered is not None:
            seen[6 + self.ordered] = 1
        return seen

    def advance(self, bay):
        found = bay == self.bays.get(self.ordered)
        self.open_post()
        return found, self.time + 1 == self.STEPS

    @staticmethod
    def rule(seen):
        good = seen[-1][6:].argmax()
        return next((slip[3:6].argmax() for slip in reversed(seen) if slip[good]), 0)


class Miller(Simulator):
    """Grain runs into a wagon at an unknown rate, past a noisy meter. Shut it off at 30 sacks."""

    observation_space = spaces.Box(-np.inf, np.inf, (2,))  # the meter and the time
    action_space = spaces.Discrete(2)
    LOAD, TOLERANCE, NOISE, EARLIEST, LATEST = 30, 10, 0.5, 12, 70
    RATES = np.geomspace(0.5, 2, 31)

    def begin(self):
        self.rate = float(self.chance.choice(self.RATES))
        self.meter = self.chance.gauss(self.rate, self.NOISE)

    def observe(self):
        return self.meter, self.time / self.LATEST

    def advance(self, shut):
        if shut and self.time >= self.EARLIEST:  # until then the gate is still opening
            return max(1 - abs(self.rate * self.time - self.LOAD) / self.TOLERANCE, 0), True
        self.meter = self.chance.gauss(self.rate, self.NOISE)
        return 0, self.time + 1 == self.LATEST

    @classmethod
    def rule(cls, seen):
        """Shut once the load is expected to be nearer the mark than it would be a step later."""
        mean = sum(observation.item(0) for observation in seen) / len(seen)
        belief = np.exp(-len(seen) * (cls.RATES - mean) ** 2 / (2 * cls.NOISE**2))
        return int(belief @ cls.RATES / belief.sum() * (len(seen) - 0.5) > cls.LOAD)


class Stallholder(Simulator):
    """Name one of three prices to each of 60 passers-by. Only sales tell how rich the town is.

    The score leaves out the luck of the town, and has the return's mean.
    """

    observation_space = spaces.Box(0, 1, (6,))  # the last price, under refused or under sold
    action_space = spaces.Discrete(3)
    PRICES = (1, 2, 4)
    DEMAND = np.array(((0.65, 0.12, 0.03), (0.75, 0.55, 0.12), (0.85, 0.6, 0.48)))  # by town
    TAKINGS = DEMAND * PRICES
    LUCK = TAKINGS.max(1) - TAKINGS.max(1).mean()

    def begin(self):
        self.town = self.chance.randrange(3)
        self.outcome = None

    def observe(self):
        return [self.outcome == outcome for outcome in range(6)]

    def advance(self, price):
        sold = self.chance.random() < self.DEMAND[self.town, price]
        self.outcome = 3 * sold + price
        self.expected = self.TAKINGS[self.town, price] - self.LUCK[self.town]
        return sold * self.PRICES[price], self.time + 1 == 60

    @classmethod
    def rule(cls, seen):
        """The best price given the sales so far, with an early bias to the richer towns."""
        likelihoods = np.hstack((1 - cls.DEMAND, cls.DEMAND))
        belief = (likelihoods ** np.sum(seen, axis=0)).prod(1)
        hope = 1 + 3 * (1 - len(seen) / 60)
        return (belief * hope ** np.arange(3) @ cls.TAKINGS).argmax()


class Diver(Simulator):
    """Scallops lie three steps down, and a wreck twelve. A find pays only at the surface.

    Coming up faster than the nitrogen leaves the blood ends the dive with nothing.
    """

    observation_space = spaces.Box(0, 1, (4,))  # the depth, the nitrogen, the air and the bag
    action_space = spaces.Discrete(3)
    UP, STAY, DOWN = range(3)
    BREATHS, STROKE, MARGIN = 60, 0.08, 0.2
    LEDGE, WRECK = 0.2, 0.92

    def begin(self):
        self.depth = self.nitrogen = self.bag = 0

    def observe(self):
        return self.depth, self.nitrogen, 1 - self.time / self.BREATHS, self.bag

    def advance(self, action):
        stroke = self.chance.gauss((-self.STROKE, -0.02, self.STROKE)[action], 0.005)
        self.depth = min(max(self.depth + stroke, 0), 1)
        self.nitrogen += 0.12 * (self.depth - self.nitrogen)
        if self.nitrogen > self.depth + self.MARGIN:
            return 0, True
        if self.depth > self.LEDGE:
            self.bag = max(self.bag, 1 if self.depth > self.WRECK else 0.1)
        if self.bag and self.depth == 0:
            return self.bag, True
        return 0, self.time + 1 == self.BREATHS

    @classmethod
    def rule(cls, seen):
        depth, nitrogen, _, bag = seen[-1]
        if bag < 1:
            return cls.DOWN
        return cls.UP if nitrogen < depth + cls.MARGIN - cls.STROKE - 0.01 else cls.STAY


class Optician(Simulator):
    """Turn three screws, which creep back, until a beam enters a fibre. Only that pays."""

    observation_space = spaces.Box(-1, 1, (3,))
    action_space = spaces.Discrete(6)  # each screw, in or out
    limit = 80
    ALIGNED, TOLERANCE, CREEP = (0.8, -0.7, 0.6), 0.15, 0.02

    def begin(self):
        self.screws = [self.chance.uniform(-0.1, 0.1) for _ in range(3)]

    def observe(self):
        return self.screws

    def advance(self, action):
        screw, out = divmod(action, 2)
        self.screws[screw] += self.chance.gauss(-0.1 if out else 0.1, 0.01)
        self.screws = [min(max((1 - self.CREEP) * each, -1), 1) for each in self.screws]
        errors = (abs(a - b) for a, b in zip(self.screws, self.ALIGNED, strict=True))
        lit = max(errors) < self.TOLERANCE
        return lit, lit

    @classmethod
    def rule(cls, seen):
        errors = seen[-1] - cls.ALIGNED
        screw = np.abs(errors).argmax()
        return 2 * screw + (errors[screw] > 0)


class Grower(Simulator):
    """Cool a greenhouse, leave it, or heat it. Noisy growth is best where the heat suits the light.

    Those are two of 48 gauges. The others wander too, and eight of them also answer the controls.
    """

    observation_space = spaces.Box(-np.inf, np.inf, (48,))
    action_space = spaces.Discrete(3)
    limit = 100
    HEAT, LIGHT = 17, 38
    RESPONSE = np.zeros(48)
    RESPONSE[2:43:5] = (0.2, -0.3, 0.1, 0.3, -0.2, 0.3, -0.1, 0.2, -0.2)

    def begin(self):
        self.gauges = self.np_random.standard_normal(48)

    def observe(self):
        return self.gauges

    def advance(self, action):
        weather = 0.24 * self.np_random.standard_normal(48)
        self.gauges = 0.97 * self.gauges + weather + (action - 1) * self.RESPONSE
        mismatch = self.gauges[self.HEAT] - self.gauges[self.LIGHT]
        self.expected = math.exp(-(mismatch**2)) - 0.05 * abs(action - 1)
        return self.chance.gauss(self.expected, 4), False

    @classmethod
    def rule(cls, seen):
        mismatch = float(seen[-1][cls.HEAT] - seen[-1][cls.LIGHT])
        return 1 + (mismatch < -0.22) - (mismatch > 0.22)


class Editor(Simulator):
    """Run one of four headlines for each reader, who seldom clicks.

    Two of a headline's 14 traits matter, and the reader's age decides which way one of them cuts.
    """

    observation_space = spaces.Box(-1, 1, (64,))  # the headlines' traits, then the reader's eight
    action_space = spaces.Discrete(4)
    limit = 50
    BREVITY, SLANG, AGE = 3, 10, 61

    def begin(self):
        self.page = 2 * self.np_random.random(64, np.float32) - 1

    def observe(self):
        return self.page

    @classmethod
    def rates(cls, page):
        headlines = page[:56].reshape(4, 14)
        slang = headlines[:, cls.SLANG] * (1 if page[cls.AGE] < 0 else -1)
        return 0.03 * np.exp(headlines[:, cls.BREVITY] + 0.8 * slang)

    def advance(self, headline):
        self.expected = float(self.rates(self.page)[headline])
        self.begin()
        return self.chance.random() < self.expected, False

    @classmethod
    def rule(cls, seen):
        return cls.rates(seen[-1]).argmax()


class Painter(Simulator):
    """Paint a 5 × 5 floor with four pillars, a tile a step. Hitting wet paint or stone ends it."""

    observation_space = spaces.Box(0, 1, (5, 5, 2))  # a plane each for bare tiles and the painter
    action_space = spaces.Discrete(4)
    FLOOR = tuple(np.ndindex(5, 5))

    def begin(self):
        self.place, *bare = self.chance.sample(self.FLOOR, 21)
        self.bare = np.zeros((5, 5), np.float32)
        self.bare[*np.transpose(bare)] = 1

    def observe(self):
        planes = np.zeros((5, 5, 2), np.float32)
        planes[..., 0] = self.bare
        planes[*self.place, 1] = 1
        return planes

    def advance(self, action):
        down, right = MOVES[action]
        ahead = self.place[0] + down, self.place[1] + right
        if ahead not in self.FLOOR or not self.bare[ahead]:
            return 0, True
        self.place = ahead
        self.bare[ahead] = 0
        return 1, False

    @classmethod
    def worths(cls, place, bare):
        """The most tiles that each move can lead to."""
        steps = ((place[0] + down, place[1] + right) for down, right in MOVES)
        return [1 + cls.value(ahead, bare - {ahead}) if ahead in bare else 0 for ahead in steps]

    @classmethod
    @functools.lru_cache(50_000)
    def value(cls, place, bare):
        return max(cls.worths(place, bare))

    @classmethod
    def rule(cls, seen):
        bare = frozenset(tile for tile in cls.FLOOR if seen[-1][*tile, 0])
        return np.argmax(cls.worths(cls.FLOOR[seen[-1][..., 1].argmax()], bare))


class Flagman(Simulator):
    """Give a single lane to one of two queues. Changing sides loses a step, to clear it."""

    observation_space = spaces.Box(0, np.array([12, 12, 1], np.float32))
    action_space = spaces.Discrete(2)
    limit = 100
    ROOM, ARRIVALS = 12, (0.45, 0.25)

    def begin(self):
        self.queues = [self.chance.randrange(5), self.chance.randrange(5)]
        self.side = self.chance.randrange(2)

    def observe(self):
        return *self.queues, self.side

    def advance(self, side):
        if side == self.side:
            self.queues[side] = max(self.queues[side] - 1, 0)
        self.side = side
        waiting = sum(self.queues)
        for end, rate in enumerate(self.ARRIVALS):
            self.queues[end] = min(self.queues[end] + (self.chance.random() < rate), self.ROOM)
        return -0.1 * waiting, False

    @classmethod
    @functools.cache
    def orders(cls):
        """The side that costs least in the long run, by both queues and the present side."""
        lengths = np.arange(cls.ROOM + 1)
        longer, shorter = np.minimum(lengths + 1, cls.ROOM), np.maximum(lengths - 1, 0)
        first, second = cls.ARRIVALS
        totals = np.zeros((cls.ROOM + 1, cls.ROOM + 1, 2, 2))
        for _ in range(500):
            costs = totals.min(3)
            costs = (1 - first) * costs + first * costs[longer]
            costs = (1 - second) * costs + second * costs[:, longer]
            costs += np.add.outer(lengths, lengths)[..., None]
            totals[:] = costs[:, :, None]
            totals[..., 0, 0] = costs[shorter, :, 0]
            totals[..., 1, 1] = costs[:, shorter, 1]
        return totals.argmin(3)

    @classmethod
    def rule(cls, seen):
        return cls.orders()[*seen[-1].astype(int)]
