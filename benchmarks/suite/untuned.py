"""The half that is kept for the final figure. Do not read this while working on `auto`.

Published tasks go by other names here, so that a table of results does not give them away.
"""

import collections
import math

import numpy as np
import tasks

from suite import untuned_trades as trades
from suite.common import OPTIMUM, FromBsuite, Task


def repeat_first():
    from popgym.envs.repeat_first import RepeatFirstEasy

    return RepeatFirstEasy()


def swing_up():
    from bsuite.experiments.cartpole_swingup.cartpole_swingup import CartpoleSwingup

    return FromBsuite(lambda seed: CartpoleSwingup(seed=seed), -np.inf, np.inf)


def swing_and_balance(seen):
    """Pump the pole's energy up to that of standing, and then balance it by linear feedback."""
    place, speed, sine, cosine, spin = seen[-1][:5].tolist()
    place, speed = 3 * place, 3 * speed
    if cosine > 0.85:
        force = 60 * math.atan2(sine, cosine) + 15 * spin + 4 * place + 6 * speed
    else:
        excess = spin**2 / 2 + 15 * (cosine - 1)
        force = 10 * excess * spin * cosine - 30 * (place + speed)
    return 1 + (force > 4) - (force < -4)


def moving_obstacles():
    return tasks.minigrid("MiniGrid-Dynamic-Obstacles-6x6-v0")


def dodge(seen):
    """The first move of a shortest route past the obstacles as they stand, or else a turn."""
    empty, goal = 1, 8
    left, right, forward = range(3)
    room = seen[-1][..., 0]
    queue = collections.deque([((3, 6, 0, -1), ())])  # the view has the agent at its foot
    visited = set()
    while queue:
        pose, route = queue.popleft()
        x, y, dx, dy = pose
        if room[x, y] == goal:
            return route[0]
        if pose in visited:
            continue
        visited.add(pose)
        in_view = 0 <= x + dx < 7 and 0 <= y + dy < 7
        if in_view and room[x + dx, y + dy] in (empty, goal):
            queue.append(((x + dx, y + dy, dx, dy), (*route, forward)))
        queue.append(((x, y, dy, -dx), (*route, left)))
        queue.append(((x, y, -dy, dx), (*route, right)))
    return left if goal in room[:3] else right


def higher_lower():
    from popgym.envs.higher_lower import HigherLowerEasy

    return HigherLowerEasy()


def count_cards(seen):
    """Guess the side on which more of the deck is left."""
    left = 4 - np.bincount(seen, minlength=13)
    return int(left[: seen[-1]].sum() > left[seen[-1] + 1 :].sum())


def trade(simulator, kind, *numbers):
    return Task(simulator.__name__, kind, simulator, simulator.rule, *numbers)


# The numbers are the floor, the reference and the episodes to score.
TASKS = (
    trade(trades.Broker, "horizon", 4.7156, 9.0538, 60),
    trade(trades.Marina, "horizon", 33.764, 61.426, 20),
    trade(trades.Mutual, "horizon", 17.965, 151.74, 37),
    trade(trades.Dyer, "memory", 0.076506, 0.91909, 500),
    Task("Clerk", "memory", repeat_first, OPTIMUM, -0.44, 1, 400),
    trade(trades.Skipper, "memory", 19.935, 44.8, 200),
    trade(trades.Lineman, "memory", 0.357, 0.948, 1000),
    trade(trades.Aviator, "exploration", 0.1, 1, 200),
    trade(trades.Haulier, "exploration", 0, 1, 200),
    Task("Rigger", "exploration", swing_up, swing_and_balance, 0, 806.11, 20),
    trade(trades.Dealer, "noise", 0, 35.638, 150),
    trade(trades.Canvasser, "noise", 0.0892, 0.22, 1000),
    trade(trades.Stevedore, "board", 13.021, 22.251, 1500),
    Task("Porter", "board", moving_obstacles, dodge, 0, 0.90566, 200),
    trade(trades.Winder, "easy", -40.179, -7.2499, 300),
    Task("Croupier", "easy", higher_lower, count_cards, 0.014295, 0.51558, 300),
)
