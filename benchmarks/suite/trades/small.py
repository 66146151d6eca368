"""Tuned simulators that are small boards, or easy."""

import collections
import functools
import math

import numpy as np
from gymnasium import spaces

from suite.common import MOVES, Simulator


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
