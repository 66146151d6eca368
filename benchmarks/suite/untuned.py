"""The half that is kept for the final figure. Do not read this while working on `auto`."""

import collections

import tasks

from suite.common import OPTIMUM, FromBsuite, Task
from suite.untuned_trades import (
    Apprentice,
    CallCentre,
    Claims,
    Commissioning,
    Foundry,
    Noughts,
    Pharmacy,
    Pilot,
    Plantation,
    Suppliers,
    Turbine,
    WaterMain,
)


def repeat_previous():
    from popgym.envs.repeat_previous import RepeatPreviousEasy

    return RepeatPreviousEasy()


class Umbrella(FromBsuite):
    """bsuite's umbrella chain, with 20 steps and 50 distractors."""

    def __init__(self):
        from bsuite.environments.umbrella_chain import UmbrellaChain

        super().__init__(lambda seed: UmbrellaChain(20, n_distractor=50, seed=seed), low=0)

    def step(self, action):
        observation, reward, ended, truncated, _ = super().step(action)
        expected = reward if ended else 0.0  # every reward but the last is a coin's toss
        return observation, reward, ended, truncated, {"expected": expected}


def catch():
    from bsuite.environments.catch import Catch

    return FromBsuite(lambda seed: Catch(seed=seed), low=0)


def lava_gap():
    return tasks.minigrid("MiniGrid-LavaGapS6-v0")


def cross_the_lava(seen):
    """Follow a shortest route, planned on the first view, which shows the whole room."""
    empty, goal = 1, 8
    left, right, forward = range(3)
    room = seen[0][..., 0]
    queue = collections.deque([((3, 6, 0, -1), ())])  # the view has the agent at its foot
    visited = set()
    while True:
        pose, route = queue.popleft()
        x, y, dx, dy = pose
        if room[x, y] == goal:
            return route[len(seen) - 1]
        if pose in visited:
            continue
        visited.add(pose)
        queue.append(((x, y, dy, -dx), (*route, left)))
        queue.append(((x, y, -dy, dx), (*route, right)))
        in_view = 0 <= x + dx < 7 and 0 <= y + dy < 7
        if in_view and room[x + dx, y + dy] in (empty, goal):
            queue.append(((x + dx, y + dy, dx, dy), (*route, forward)))


# The numbers are the floor, the reference and the episodes to score.
TASKS = (
    Task("Apprentice", "horizon", Apprentice, Apprentice.rule, 801.89, 1267.4, 10),
    Task("Turbine", "horizon", Turbine, Turbine.rule, 391.85, 594.36, 15),
    Task("Plantation", "horizon", Plantation, Plantation.rule, 20.268, 31.934, 90),
    Task("Pharmacy", "memory", Pharmacy, Pharmacy.rule, 0.37625, 1, 800),
    Task("WaterMain", "memory", WaterMain, WaterMain.rule, -86.314, -41.234, 70),
    Task("Suppliers", "memory", Suppliers, Suppliers.rule, 20.144, 24.412, 500),
    Task("RepeatPrevious", "memory", repeat_previous, OPTIMUM, -0.49542, 1, 100),
    Task("Commissioning", "exploration", Commissioning, Commissioning.rule, 0.05, 1, 200),
    Task("Pilot", "exploration", Pilot, Pilot.rule, 0, 1, 300),
    Task("Foundry", "exploration", Foundry, Foundry.rule, 0, 1, 300),
    Task("Claims", "noise", Claims, Claims.rule, 0, 51.15, 150),
    Task("Umbrella", "noise", Umbrella, OPTIMUM, 0.0375, 1, 800),
    Task("Noughts", "board", Noughts, Noughts.rule, -0.9185, 0.9275, 2000),
    Task("LavaGap", "board", lava_gap, cross_the_lava, 0.002875, 0.94812, 200),
    Task("Catch", "easy", catch, OPTIMUM, -0.54, 1, 500),
    Task("CallCentre", "easy", CallCentre, CallCentre.rule, -197.2, -123.78, 200),
)
