"""What a task is, the bases of its environments, and how a policy is scored on it."""

import dataclasses
import random
from collections.abc import Callable

import gymnasium
import numpy as np
from gymnasium import spaces

FIRST_SEED = 7_000_000  # far from the seeds that training is given
MOST_STEPS = 30_000  # a policy that dawdles is scored on fewer episodes
SAMPLED_CONSTANTS = 30
OPTIMUM = "the optimum, by the task's rules"
MOVES = ((0, 1), (1, 0), (0, -1), (-1, 0))


@dataclasses.dataclass(frozen=True)
class Task:
    """`basis` is where the reference comes from: a rule to play, or a sentence about its source.

    A rule maps the episode's observations so far to an action, so it knows no more than an agent.
    """

    name: str
    kind: str
    factory: Callable[[], gymnasium.Env]
    basis: Callable[[list], object] | str
    floor: float
    reference: float
    episodes: int
    constant_is_best: bool = False  # then only random play can be the floor

    def share(self, mean):
        return (mean - self.floor) / (self.reference - self.floor)


def trade(simulator, kind, *numbers, **options):
    """A task of the suite's own, whose reference is its `rule`."""
    return Task(simulator.__name__, kind, simulator, simulator.rule, *numbers, **options)


class Simulator(gymnasium.Env):
    """A subclass gives `begin()`, `observe()`, and `advance(action)` for the reward and the end.

    Where rewards are noisy, `advance` also sets `expected`, which is what scoring adds up.
    """

    limit = None  # the steps after which an episode is truncated
    expected = None
    chance = None

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        if seed is not None or self.chance is None:
            self.chance = random.Random(self.np_random.random())  # faster than NumPy for scalars
        self.time = 0
        self.begin()
        return np.asarray(self.observe(), np.float32), {}

    def step(self, action):
        reward, ended = self.advance(np.asarray(action).tolist())
        self.time += 1
        truncated = self.time == self.limit and not ended
        info = {} if self.expected is None else {"expected": float(self.expected)}
        return np.asarray(self.observe(), np.float32), float(reward), bool(ended), truncated, info


class FromBsuite(gymnasium.Env):
    """A flat Gymnasium view of `make(seed)`. bsuite takes a seed only when it makes a task."""

    def __init__(self, make, low=-1, high=1):
        self.make = make
        self.inner = make(None)
        width = int(np.prod(self.inner.observation_spec().shape))
        self.observation_space = spaces.Box(low, high, (width,))
        self.action_space = spaces.Discrete(self.inner.action_spec().num_values)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        if seed is not None:
            self.inner = self.make(int(self.np_random.integers(2**32)))
        return self.inner.reset().observation.astype(np.float32).ravel(), {}

    def step(self, action):
        after = self.inner.step(int(action))
        observation = after.observation.astype(np.float32).ravel()
        return observation, float(after.reward), after.last(), False, {}


class Following:
    """A rule, behind the interface of an agent."""

    def __init__(self, rule):
        self.rule = rule

    def reset(self):
        self.seen = []

    def act(self, observation, reward=None):
        self.seen.append(observation)
        return self.rule(self.seen)


def play(env, agent, episodes, most_steps=MOST_STEPS):
    """Each episode's return. Every policy meets the same seeds, so that luck mostly cancels."""
    returns = []
    steps = 0
    while len(returns) < episodes and steps < most_steps:
        observation, _ = env.reset(seed=FIRST_SEED + len(returns))
        agent.reset()
        total, reward, over = 0.0, 0.0, False
        while not over:
            action = agent.act(observation, reward=reward)
            observation, reward, terminated, truncated, info = env.step(action)
            total += info.get("expected", reward)
            over = terminated or truncated
            steps += 1
        returns.append(total)
    return np.array(returns, float)


def constant_actions(space):
    """Where an action has several parts: all at one level, and a sample of the other actions."""
    if isinstance(space, spaces.Discrete):
        return list(range(space.n))
    space.seed(0)
    actions = [space.sample() for _ in range(SAMPLED_CONSTANTS)]
    low, high = np.min(actions, axis=0), np.max(actions, axis=0)
    return actions + [np.clip(level, low, high) for level in range(low.min(), high.max() + 1)]


def measure_floor(task):
    """The mean return of the best of random play and the constant actions."""
    env = task.factory()
    actions = constant_actions(env.action_space)
    chance = random.Random(0)
    if isinstance(env.action_space, spaces.Discrete):
        at_random = Following(lambda seen: chance.choice(actions))
    else:
        at_random = Following(lambda seen: env.action_space.sample())
    # Random play varies even where the task needs only one episode.
    floor = play(env, at_random, max(task.episodes, 20)).mean()
    if task.constant_is_best:
        return floor
    constants = [Following(lambda seen, action=action: action) for action in actions]
    # A short trial saves playing every hopeless constant in full.
    constants.sort(key=lambda agent: play(env, agent, task.episodes, 2000).mean())
    return max(floor, *(play(env, agent, task.episodes).mean() for agent in constants[-2:]))
