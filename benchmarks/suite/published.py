"""The tuned half's tasks from bsuite, Gymnasium, MiniGrid and POPGym, and rules for them."""

import collections
import math

import gymnasium
import numpy as np
import tasks

from suite.common import FromBsuite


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
