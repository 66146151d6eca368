"""The half that `auto` is developed against."""

import collections

import gymnasium
import hard_tasks
import tasks

from suite.common import OPTIMUM, FromBsuite, Task
from suite.trades.exploration import Commissioning, Foundry, Pilot, Prospector
from suite.trades.horizon import Apprentice, Fishery, Plantation, Savings, Storage, Turbine
from suite.trades.memory import Courier, Inspection, Pharmacy, Suppliers, WaterMain
from suite.trades.noise import Bearings, Claims, Mailing
from suite.trades.small import CallCentre, Forklift, Noughts


def memory_chain():
    from bsuite.environments.memory_chain import MemoryChain

    return FromBsuite(lambda seed: MemoryChain(30, seed=seed))


def deep_sea(size):
    from bsuite.environments.deep_sea import DeepSea

    return FromBsuite(lambda seed: DeepSea(size, seed=seed, mapping_seed=42), low=0)


def deep_sea_30():
    return deep_sea(30)


def deep_sea_50():
    return deep_sea(50)


def door_key():
    return tasks.minigrid("MiniGrid-DoorKey-5x5-v0")


def cartpole():
    return gymnasium.make("CartPole-v1")


def acrobot():
    return gymnasium.make("Acrobot-v1")


def pump_the_swing(seen):
    """Torque that follows the elbow's motion and opposes the shoulder's."""
    shoulder, elbow = seen[-1][4:]
    return 2 if elbow - 2 * shoulder > 0 else 0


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


RL_ZOO = "RL Zoo's PPO after 100,000 steps"

# The numbers are the floor, the reference and the episodes to score.
TASKS = (
    Task("Savings", "horizon", Savings, Savings.rule, 1433.9, 2160, 1, constant_is_best=True),
    Task("Storage", "horizon", Storage, Storage.rule, 0, 684.55, 10),
    Task("Fishery", "horizon", Fishery, Fishery.rule, 71.87, 246.14, 10),
    Task("Apprentice", "horizon", Apprentice, Apprentice.rule, 801.89, 1267.4, 10),
    Task("Turbine", "horizon", Turbine, Turbine.rule, 391.85, 594.36, 15),
    Task("Plantation", "horizon", Plantation, Plantation.rule, 20.268, 31.934, 90),
    Task("Courier", "memory", Courier, Courier.rule, 0.37, 1.3233, 400),
    Task("Inspection", "memory", Inspection, Inspection.rule, 0.0131, 0.8311, 400),
    Task("MemoryChain30", "memory", memory_chain, OPTIMUM, 0.065, 1, 400),
    Task("BlindCartPole", "memory", hard_tasks.blind_cartpole, OPTIMUM, 19.975, 500, 40),
    Task("Pharmacy", "memory", Pharmacy, Pharmacy.rule, 0.37625, 1, 800),
    Task("WaterMain", "memory", WaterMain, WaterMain.rule, -86.314, -41.234, 70),
    Task("Suppliers", "memory", Suppliers, Suppliers.rule, 20.144, 24.412, 500),
    Task("RepeatPrevious", "memory", repeat_previous, OPTIMUM, -0.49542, 1, 100),
    Task("KeyMaze", "exploration", tasks.KeyMaze, OPTIMUM, 0, 1, 150),
    Task("DeepSea30", "exploration", deep_sea_30, OPTIMUM, -0.005, 0.99, 1),
    Task("Prospector", "exploration", Prospector, Prospector.rule, 0.1, 1, 200),
    Task("Commissioning", "exploration", Commissioning, Commissioning.rule, 0.05, 1, 200),
    Task("Pilot", "exploration", Pilot, Pilot.rule, 0, 1, 300),
    Task("Foundry", "exploration", Foundry, Foundry.rule, 0, 1, 300),
    Task("Mailing", "noise", Mailing, Mailing.rule, 0, 14.785, 100),
    Task("Bearings", "noise", Bearings, Bearings.rule, -469.75, -127.26, 40),
    Task("Claims", "noise", Claims, Claims.rule, 0, 51.15, 150),
    Task("Umbrella", "noise", Umbrella, OPTIMUM, 0.0375, 1, 800),
    Task("DoorKey5x5", "board", door_key, RL_ZOO, 0.0509, 0.964, 100),
    Task("Forklift", "board", Forklift, Forklift.rule, -0.3215, 0.9325, 400),
    Task("Noughts", "board", Noughts, Noughts.rule, -0.9185, 0.9275, 2000),
    Task("LavaGap", "board", lava_gap, cross_the_lava, 0.002875, 0.94812, 200),
    Task("CartPole", "easy", cartpole, OPTIMUM, 20.8, 500, 30),
    Task("Acrobot", "easy", acrobot, pump_the_swing, -496.42, -83.58, 50),
    Task("Catch", "easy", catch, OPTIMUM, -0.54, 1, 500),
    Task("CallCentre", "easy", CallCentre, CallCentre.rule, -197.2, -123.78, 200),
)

# Run only when named, and given ten minutes.
EXTRAS = (Task("DeepSea50", "exploration", deep_sea_50, OPTIMUM, -0.005, 0.99, 1),)
