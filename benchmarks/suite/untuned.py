"""The half that is kept for the final figure. Do not read this while working on `auto`."""

import collections
import functools

import gymnasium
import numpy as np
import tasks

from suite import untuned_trades as trades
from suite.common import Task, trade

EMPTY, DOOR, KEY, BALL = 1, 4, 5, 6  # MiniGrid's things
LEFT, RIGHT, FORWARD, PICK_UP, _, TOGGLE = range(6)  # and its actions


def memory_s7():
    return tasks.minigrid("MiniGrid-MemoryS7-v0")


def match_the_cue(seen):
    """Turn left to see the cue, turn back, walk to the junction, and go to the cue's like."""
    if len(seen) < 3:
        return (LEFT, RIGHT)[len(seen) - 1]
    cue = KEY if KEY in seen[1][:4, :, 0] else BALL
    view = seen[-1][..., 0]  # it has the agent at its foot
    if {view[1, 6], view[5, 6]} == {KEY, BALL}:
        return LEFT if view[1, 6] == cue else RIGHT
    return FORWARD


def unlock():
    return tasks.minigrid("MiniGrid-Unlock-v0")


def route_to(thing, view):
    """A shortest route, within the view, that ends facing the thing. None if there is none."""
    queue = collections.deque([((3, 6, 0, -1), ())])
    visited = set()
    while queue:
        pose, route = queue.popleft()
        if pose in visited:
            continue
        visited.add(pose)
        x, y, dx, dy = pose
        ahead = view[x + dx, y + dy, 0] if 0 <= x + dx < 7 and 0 <= y + dy < 7 else None
        if ahead == thing:
            return route
        if ahead == EMPTY:
            queue.append(((x + dx, y + dy, dx, dy), (*route, FORWARD)))
        queue.append(((x, y, dy, -dx), (*route, LEFT)))
        queue.append(((x, y, -dy, dx), (*route, RIGHT)))
    return None


def fetch_and_open(seen):
    """Turn until the key is in view and fetch it, and then do likewise for the door."""
    plan = []
    for thing, use in ((KEY, PICK_UP), (DOOR, TOGGLE)):
        while len(plan) < len(seen):
            route = route_to(thing, seen[len(plan)])
            if route is not None:
                plan += (*route, use)
                break
            plan.append(LEFT)
    return plan[len(seen) - 1]


def mountain_car():
    return gymnasium.make("MountainCar-v0")


@functools.cache
def climbing_times():
    """The fewest steps to the flag, by value iteration on a grid of places and speeds."""
    place, speed = np.meshgrid(
        np.linspace(-1.2, 0.6, 301), np.linspace(-0.07, 0.07, 201), indexing="ij"
    )
    after = [drive(place, speed, push) for push in (-1, 1)]
    times = np.zeros(place.shape)
    for _ in range(150):
        times = 1 + np.minimum(*(look_up(times, *state) for state in after))
    return times


def drive(place, speed, push):
    speed = np.clip(speed + 0.001 * push - 0.0025 * np.cos(3 * place), -0.07, 0.07)
    place = np.clip(place + speed, -1.2, 0.6)
    return place, np.where(place > -1.2, speed, 0)


def look_up(times, place, speed):
    from scipy.ndimage import map_coordinates

    indices = (place + 1.2) / 0.006, (speed + 0.07) / 0.0007
    return map_coordinates(times, indices, order=1, mode="nearest") * (place < 0.5)


def rock_and_climb(seen):
    return look_up(climbing_times(), *drive(*seen[-1].tolist(), np.arange(-1, 2))).argmin()


def taxi():
    return gymnasium.make("Taxi-v4")


@functools.cache
def fares():
    """The best return from each state and action, by the published rules."""
    rules = taxi().unwrapped.P
    table = np.array([[rules[state][action][0] for action in range(6)] for state in range(500)])
    _, after, reward, ended = np.moveaxis(table.astype(int), 2, 0)
    worths = np.zeros((500, 6))
    for _ in range(50):
        worths = reward + (1 - ended) * worths.max(1)[after]
    return worths


def shortest_fare(seen):
    return int(fares()[seen[-1]].argmax())


# The numbers are the floor, the reference and the episodes to score.
TASKS = (
    trade(trades.Harbour, "horizon", 222.78, 752.73, 20),
    trade(trades.Advertiser, "horizon", 43.409, 218.85, 33),
    trade(trades.Warden, "horizon", -490.78, -235.6, 15),
    Task("MemoryS7", "memory", memory_s7, match_the_cue, 0.17114, 0.9761, 400),
    trade(trades.Storeman, "memory", 2.624, 7.804, 500),
    trade(trades.Miller, "memory", 0.078917, 0.79859, 400),
    trade(trades.Stallholder, "memory", 50.852, 68.053, 500),
    Task("MountainCar", "exploration", mountain_car, rock_and_climb, -200, -97.77, 100),
    trade(trades.Diver, "exploration", 0.0625, 1, 200),
    trade(trades.Optician, "exploration", 0, 1, 200),
    trade(trades.Grower, "noise", 47.18, 83.343, 150),
    trade(trades.Editor, "noise", 1.9855, 3.5909, 150),
    Task("Unlock", "board", unlock, fetch_and_open, 0.0021875, 0.96884, 100),
    trade(trades.Painter, "board", 1.42, 17.73, 400),
    Task("Taxi", "easy", taxi, shortest_fare, -200, 7.7333, 150),
    trade(trades.Flagman, "easy", -97.744, -15.992, 150),
)
