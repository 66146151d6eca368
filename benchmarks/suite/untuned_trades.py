"""The untuned half's own simulators. Do not read this while working on `auto`."""

import functools
import math

import numpy as np
from gymnasium import spaces

from suite.common import Simulator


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


class Noughts(Simulator):
    """Noughts and crosses, moving second against random play. Naming a taken square loses."""

    observation_space = spaces.Box(-1, 1, (3, 3))
    action_space = spaces.Discrete(9)
    LINES = ((0, 1, 2), (3, 4, 5), (6, 7, 8), (0, 3, 6), (1, 4, 7), (2, 5, 8), (0, 4, 8), (2, 4, 6))

    def begin(self):
        self.board = self.chance.choice(self.replies((0,) * 9))

    def observe(self):
        return self.board[:3], self.board[3:6], self.board[6:]

    @staticmethod
    def marked(board, square, mark):
        return *board[:square], mark, *board[square + 1 :]

    @staticmethod
    @functools.cache
    def replies(board):
        return [Noughts.marked(board, square, -1) for square in range(9) if not board[square]]

    @staticmethod
    @functools.cache
    def result(board):
        """1, 0 or -1 if the game is over, and otherwise None."""
        for a, b, c in Noughts.LINES:
            if board[a] == board[b] == board[c] != 0:
                return board[a]
        return 0 if all(board) else None

    def advance(self, square):
        if self.board[square]:
            return -1, True
        self.board = self.marked(self.board, square, 1)
        if self.result(self.board) is None:
            self.board = self.chance.choice(self.replies(self.board))
        result = self.result(self.board)
        return result or 0, result is not None

    @classmethod
    @functools.cache
    def worth(cls, board, square):
        """The expected result of marking a square, and playing best afterwards."""
        if board[square]:
            return -1
        board = cls.marked(board, square, 1)
        if cls.result(board) is not None:
            return cls.result(board)
        return np.mean([cls.value(reply) for reply in cls.replies(board)])

    @classmethod
    def value(cls, board):
        if cls.result(board) is not None:
            return cls.result(board)
        return max(cls.worth(board, square) for square in range(9))

    @classmethod
    def rule(cls, seen):
        board = tuple(seen[-1].astype(int).ravel().tolist())
        return max(range(9), key=lambda square: cls.worth(board, square))


class CallCentre(Simulator):
    """Each hour, call in up to four staff for the queue. Overtime costs, and so does waiting."""

    observation_space = spaces.Box(0, 20, (1,))
    action_space = spaces.Discrete(5)
    limit = 100
    LINES, CALLS = 20, (0, 0, 1, 2, 5)

    def begin(self):
        self.queue = self.chance.randrange(8)

    def observe(self):
        return (self.queue,)

    @staticmethod
    def serve(queue, staff):
        """The callers who are left, and the hour's cost."""
        left = np.maximum(queue - staff, 0)
        return left, 0.25 * staff**2 + 0.3 * left

    def advance(self, staff):
        left, cost = self.serve(self.queue, staff)
        self.queue = min(left + self.chance.choice(self.CALLS), self.LINES)
        return -cost, False

    @classmethod
    @functools.cache
    def rota(cls):
        """The staff for each length of queue that cost least in the long run."""
        left, cost = cls.serve(np.arange(cls.LINES + 1)[:, None], np.arange(5))
        after = np.minimum(left[..., None] + cls.CALLS, cls.LINES)
        totals = np.zeros(cost.shape)
        for _ in range(200):
            totals = cost + totals.min(1)[after].mean(-1)
        return totals.argmin(1)

    @classmethod
    def rule(cls, seen):
        return cls.rota()[int(seen[-1][0])]
