"""Small simulators of the kinds that users bring, each with an optimum that can be computed.

Qwell sees only ordinary Gymnasium environments. `share_of_optimal` uses their rules directly.
"""

import functools
import itertools
import math
import random
import time

import gymnasium
import numpy as np
from gymnasium import spaces


class Rules(gymnasium.Env):
    """A subclass gives `starts`, `outcomes(state, action)`, `observe` and perhaps `legal`."""

    horizon = 200  # the steps that are scored
    endless = False  # it never reports an end or a time limit
    masked = False

    def legal(self, state):
        return [True] * self.action_space.n

    def _seen(self):
        info = {"action_mask": np.array(self.legal(self.state), np.int8)} if self.masked else {}
        return self.observe(self.state), info

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.chance = random.Random(self.np_random.random())
        self.state, self.age = self.chance.choice(self.starts), 0
        return self._seen()

    def step(self, action):
        outcomes = self.outcomes(self.state, action)
        [(_, self.state, reward, ends)] = self.chance.choices(outcomes, [o[0] for o in outcomes])
        self.age += 1
        observation, info = self._seen()
        return observation, reward, ends, self.age == self.horizon and not self.endless, info


def vector(*values):
    return np.array(values, np.float32)


class Stock(Rules):
    """Rewards in the tens of thousands; an order is masked if the store cannot hold it."""

    observation_space, action_space = spaces.Box(0, 2000, (1,)), spaces.Discrete(11)
    starts, masked = [0, 5, 10], True

    def legal(self, stock):
        return [stock + 2 * order <= 20 for order in range(11)]

    @staticmethod
    @functools.cache
    def outcomes(stock, order):
        stock += 2 * order
        cost = 6000 * (order > 0) + 2400 * order + 250 * stock
        chances = [math.comb(8, demand) / 256 for demand in range(9)]
        return [
            (chance, max(stock - demand, 0), 4000.0 * min(stock, demand) - cost, False)
            for demand, chance in enumerate(chances)
        ]

    def observe(self, stock):
        return vector(100 * stock)


class Battery(Rules):
    """Rewards in thousandths, and a Dict observation: buy power cheaply and sell it dearly."""

    observation_space = spaces.Dict(
        charge=spaces.Box(0, 1, (1,)), price=spaces.Box(0, 0.01, (1,)), hour=spaces.Discrete(12)
    )
    action_space, starts, horizon = spaces.Discrete(3), [(0, 0, 1)], 240

    @staticmethod
    def price(hour, level):
        return 0.002 + 0.001 * math.sin(hour * math.pi / 6) + 0.0005 * (level - 1)

    @staticmethod
    @functools.cache
    def outcomes(state, action):
        charge, hour, level = state
        change = min(max(charge + action - 1, 0), 4) - charge
        reward = -change * Battery.price(hour, level) * (1 if change > 0 else 0.85)
        return [
            (0.6 if then == level else 0.2, (charge + change, (hour + 1) % 12, then), reward, False)
            for then in range(3)
        ]

    def observe(self, state):
        return {
            "charge": vector(state[0] / 4),
            "price": vector(self.price(*state[1:])),
            "hour": state[1],
        }


class Knapsack(Rules):
    """Masks by method: pack ten items into a sack of varying size."""

    WEIGHTS, VALUES = (3, 4, 5, 6, 7, 8, 9, 11, 12, 14), (4, 4, 8, 7, 12, 10, 15, 16, 21, 20)
    observation_space = spaces.Dict(packed=spaces.MultiBinary(10), room=spaces.Box(0, 40, (1,)))
    action_space, horizon = spaces.Discrete(10), 10
    starts = tuple(((0,) * 10, room) for room in range(15, 36))

    def legal(self, state):
        return [not held and w <= state[1] for held, w in zip(state[0], self.WEIGHTS, strict=True)]

    def action_masks(self):
        return self.legal(self.state)

    def outcomes(self, state, item):
        after = ((*state[0][:item], 1, *state[0][item + 1 :]), state[1] - self.WEIGHTS[item])
        return [(1, after, float(self.VALUES[item]), not any(self.legal(after)))]

    def observe(self, state):
        return {"packed": np.array(state[0], np.int8), "room": vector(state[1])}


class Machine(Rules):
    """It never ends: run, service or replace a machine that wears out."""

    observation_space, action_space = spaces.Box(0, 1, (1,)), spaces.Discrete(3)
    starts, endless, horizon = [0], True, 1000

    @staticmethod
    @functools.cache
    def outcomes(wear, action):
        if action:
            return [(1, max(wear - 6, 0), -9.0, False)] if action == 1 else [(1, 0, -25.0, False)]
        fails = (wear / 30) ** 3
        worn = [((1 - fails) / 3, min(wear + i, 30), 10 - wear / 4, False) for i in range(3)]
        return [*worn, (fails, 0, -120.0, False)]

    def observe(self, wear):
        return vector(wear / 30)


class KeyMaze(Rules):
    """One reward, at the door, and only after fetching the key. Position is a pair of floats."""

    MAP = (
        "....#...K",
        ".##.#.##.",
        ".#..#....",
        ".#.###.#.",
        ".#.....#.",
        ".#####.#.",
        "...D#....",
    )
    observation_space, action_space = spaces.Box(0, 1, (3,)), spaces.Discrete(4)
    starts, horizon = [(0, 0, 0), (2, 2, 0), (4, 4, 0)], 150

    def outcomes(self, state, action):
        row, column = state[0] + (-1, 1, 0, 0)[action], state[1] + (0, 0, -1, 1)[action]
        if not (0 <= row < 7 and 0 <= column < 9) or self.MAP[row][column] == "#":
            row, column = state[:2]
        key = int(state[2] or self.MAP[row][column] == "K")
        out = bool(key and self.MAP[row][column] == "D")
        return [(1, (row, column, key), float(out), out)]

    def observe(self, state):
        return vector(state[0] / 6, state[1] / 8, state[2])


class TwoRooms(KeyMaze):
    """One reward, 23 steps away, through a gap in a wall and by way of the key."""

    MAP = (
        "....#...K",
        "....#....",
        "....#....",
        ".........",
        "....#....",
        "....#....",
        "....#D...",
    )
    starts = [(0, 0, 0), (6, 0, 0)]


class GridKeyMaze(KeyMaze):
    """The same maze, with a position that can be counted."""

    observation_space = spaces.MultiDiscrete([7, 9, 2])

    def observe(self, state):
        return np.array(state)


class Offers(Rules):
    """Optimal stopping: take one of twelve offers. Noise drowns the gaps between actions."""

    observation_space, action_space = spaces.Box(0, np.inf, (2,)), spaces.Discrete(2)
    starts, horizon = tuple((12, offer) for offer in range(25)), 12

    @staticmethod
    @functools.cache
    def outcomes(state, accept):
        left, offer = state
        if accept or left == 1:
            return [(1, state, 200.0 + 8 * offer, True)]
        return [(1 / 25, (left - 1, then), -2.0, False) for then in range(25)]

    def observe(self, state):
        return vector(state[0], 200 + 8 * state[1])


class Synthetic(gymnasium.Env):
    """Noise, in any size and at any cost, for measuring speed."""

    def __init__(self, values=4, actions=2, burn=0.0):
        self.observation_space = spaces.Box(0, 1, (values,))
        self.action_space, self.burn, self.age = spaces.Discrete(actions), burn, 0
        self.seen = np.random.default_rng(0).random((100, values), np.float32)

    def reset(self, *, seed=None, options=None):
        self.age = 0
        return self.seen[0], {}

    def step(self, action):
        until = self.burn and time.process_time() + self.burn
        while until and time.process_time() < until:
            pass
        self.age += 1
        return self.seen[self.age], float(action == 0), self.age == 20, False, {}


class Lake(gymnasium.Env):
    """Any number of states. A move slips sideways two times in three; the far corner pays 1."""

    def __init__(self, side):
        self.side, self.P = side, self
        self.observation_space, self.action_space = spaces.Discrete(side**2), spaces.Discrete(4)

    def __getitem__(self, state):
        (row, column), last = divmod(state, self.side), self.side - 1
        moves = (
            state - (column > 0),
            state + self.side * (row < last),
            state + (column < last),
            state - self.side * (row > 0),
        )
        ends = [(1 / 3, to, float(to == self.side**2 - 1), to == self.side**2 - 1) for to in moves]
        return [[ends[action - 1], ends[action], ends[(action + 1) % 4]] for action in range(4)]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = 0
        return 0, {}

    def step(self, action):
        _, self.state, reward, ends = self[self.state][action][self.np_random.integers(3)]
        return self.state, reward, ends, False, {}


def minigrid(name):
    """The agent's 7 × 7 view, without the mission's text."""
    from minigrid.wrappers import ImgObsWrapper

    return ImgObsWrapper(gymnasium.make(name))


TASKS = (Stock, Battery, Knapsack, Machine, TwoRooms, KeyMaze, GridKeyMaze, Offers)


def share_of_optimal(task, agent=None, gamma=0.99):
    """How far the agent's exact expected return lies from random (0) towards the best (1).

    Returns are undiscounted. With no agent, it is for the policy that is optimal under `gamma`.
    """
    env = task()
    states, number, rows = list(env.starts), {state: i for i, state in enumerate(env.starts)}, []
    for state in states:  # grows as new ones are reached
        for action in itertools.compress(itertools.count(), env.legal(state)):
            for chance, after, reward, ends in env.outcomes(state, action):
                if not ends and after not in number:
                    number[after] = len(states)
                    states.append(after)
                pair = number[state] * env.action_space.n + action
                rows.append((pair, chance, 0 if ends else number[after], reward, not ends))
    pair, chance, after, reward, goes_on = map(np.array, zip(*rows, strict=True))
    legal = np.array([env.legal(state) for state in states])
    masked = env.masked or hasattr(env, "action_masks")
    if agent:
        chosen = [agent.act(env.observe(s), env.legal(s) if masked else None) for s in states]
    else:
        q = np.zeros(legal.shape)
        for _ in range(2000):
            future = gamma * goes_on * q.max(1)[after]
            q = np.bincount(pair, chance * (reward + future), legal.size).reshape(legal.shape)
            q[~legal] = -np.inf
        chosen = q.argmax(1)

    def expected(choose):
        values = np.zeros(len(states))
        for _ in range(env.horizon):
            q = np.bincount(pair, chance * (reward + goes_on * values[after]), legal.size)
            values = choose(q.reshape(legal.shape))
        return values[: len(env.starts)].mean()

    best = expected(lambda q: q.max(1, where=legal, initial=-np.inf))
    uniform = expected(lambda q: q.mean(1, where=legal))
    return (expected(lambda q: q[np.arange(len(q)), chosen]) - uniform) / (best - uniform)


class Waiting(gymnasium.Wrapper):
    """CartPole behind a slow connection."""

    def __init__(self):
        super().__init__(gymnasium.make("CartPole-v1", max_episode_steps=10))

    def step(self, action):
        time.sleep(0.01)
        return super().step(action)


class Levers(gymnasium.Env):
    """It costs next to nothing, and has any number of actions. A single part is masked."""

    observation_space = gymnasium.spaces.Box(0, 1, (8,))

    def __init__(self, parts, levels):
        self.action_space = gymnasium.spaces.MultiDiscrete([levels] * parts)
        self.info = {}
        if parts == 1:
            self.action_space = gymnasium.spaces.Discrete(levels)
            self.info = {"action_mask": np.arange(levels) % (levels // 20) == 0}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self.np_random.random(8, np.float32), self.info

    def step(self, action):
        self.time += 1
        reward = float(np.mean(np.asarray(action) == 0))
        return self.np_random.random(8, np.float32), reward, False, self.time == 50, self.info
