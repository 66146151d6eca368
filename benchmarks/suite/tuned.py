"""The half that `auto` is developed against."""

import gymnasium
import hard_tasks
import tasks

from suite.common import OPTIMUM, FromBsuite, Task
from suite.tuned_trades import (
    Bearings,
    Courier,
    Fishery,
    Forklift,
    Inspection,
    Mailing,
    Prospector,
    Savings,
    Storage,
)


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


RL_ZOO = "RL Zoo's PPO after 100,000 steps"

# The numbers are the floor, the reference and the episodes to score.
TASKS = (
    Task("Savings", "horizon", Savings, Savings.rule, 1433.9, 2160, 1, constant_is_best=True),
    Task("Storage", "horizon", Storage, Storage.rule, 0, 684.55, 10),
    Task("Fishery", "horizon", Fishery, Fishery.rule, 71.87, 246.14, 10),
    Task("Courier", "memory", Courier, Courier.rule, 0.37, 1.3233, 400),
    Task("Inspection", "memory", Inspection, Inspection.rule, 0.0131, 0.8311, 400),
    Task("MemoryChain30", "memory", memory_chain, OPTIMUM, 0.065, 1, 400),
    Task("BlindCartPole", "memory", hard_tasks.blind_cartpole, OPTIMUM, 19.975, 500, 40),
    Task("KeyMaze", "exploration", tasks.KeyMaze, OPTIMUM, 0, 1, 150),
    Task("DeepSea30", "exploration", deep_sea_30, OPTIMUM, -0.005, 0.99, 1),
    Task("Prospector", "exploration", Prospector, Prospector.rule, 0.1, 1, 200),
    Task("Mailing", "noise", Mailing, Mailing.rule, 0, 14.785, 100),
    Task("Bearings", "noise", Bearings, Bearings.rule, -469.75, -127.26, 40),
    Task("DoorKey5x5", "board", door_key, RL_ZOO, 0.0509, 0.964, 100),
    Task("Forklift", "board", Forklift, Forklift.rule, -0.3215, 0.9325, 400),
    Task("CartPole", "easy", cartpole, OPTIMUM, 20.8, 500, 30),
    Task("Acrobot", "easy", acrobot, pump_the_swing, -496.42, -83.58, 50),
)

# Run only when named, and given ten minutes.
EXTRAS = (Task("DeepSea50", "exploration", deep_sea_50, OPTIMUM, -0.005, 0.99, 1),)
