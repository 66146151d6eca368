"""Whether values, intervals and choices are right, and whether a long sweep leaks."""

import gc
import sys
from functools import partial
from pathlib import Path

import gymnasium
import numpy as np
import psutil
from harness import HERE, print_table

import qwell

sys.path.insert(0, str(HERE.parent / "tests"))
from simulators import Gamble, OwnStream, Simulator

CLASSIC = ("CartPole-v1", "Acrobot-v1", "MountainCar-v0", "LunarLander-v3")
TRIALS = 200
TABLE = {"algo": "q-learning", "bins": 2, "steps": 4000}


def forecasts(reuse):
    rows = []
    for task in CLASSIC:
        errors = []
        for seed in range(10):
            agent = qwell.train(task, seed=seed, progress=False)
            score = qwell.evaluate(agent, episodes=500, seed=10_000 + seed)
            errors.append(score.predicted.mean() / score.discounted.mean() - 1)
            print(task, seed, agent.steps, score.predicted.mean(), score, file=sys.stderr)
        rows.append([task, ", ".join(f"{error:+.1%}" for error in errors)])
    print_table("Forecasts", ["task", "error, for seeds 0 to 9"], rows)


class Skewed(Simulator):
    def noise(self):
        return self.np_random.exponential() - 1


class Spread(Gamble):
    """The same gamble, in states that cannot be counted."""

    observation_space = gymnasium.spaces.Box(-1, 1, (2,))

    def see(self):
        return self.np_random.uniform(-1, 1, 2).astype(np.float32)


def _noisy(make, seed):
    agent = qwell.train(make(seed), seed=seed, progress=False, **TABLE)
    return agent.score, sum(agent.act([step / 10]) for step in range(10))


def _gamble(seed, **arguments):
    agent = qwell.train(Gamble, env_args=arguments, steps=4000, seed=seed, progress=False)
    return agent.score, Gamble(**arguments).worth(agent)


def _vector(seed):
    return gymnasium.vector.SyncVectorEnv([partial(OwnStream, seed)] * 8)


def intervals(reuse):
    kinds = {
        "normal noise": partial(_noisy, lambda seed: Simulator),
        "skewed noise": partial(_noisy, lambda seed: Skewed),
        "a loss of 1,000, once in 500": partial(_gamble, chance=2e-3, loss=1000, forced=True),
        "a loss of 100, once in 30": partial(_gamble, chance=1 / 30, loss=100, forced=True),
        "a loss of 300, once in 400, by choice": partial(_gamble, chance=1 / 400, loss=300),
        "instances that repeat each other": partial(_noisy, lambda seed: partial(OwnStream, seed)),
        "the same, in a vector environment": partial(_noisy, _vector),
    }
    rows = []
    for name, trial in kinds.items():
        results = [(*score.interval, truth) for score, truth in map(trial, range(TRIALS))]
        low, high, truth = np.transpose(results)
        held = np.mean((low <= truth) & (truth <= high))
        rows.append([name, f"{held:.1%}", f"{np.median(high - low):.3g}"])
        print(rows[-1], file=sys.stderr)
    print_table("Intervals", ["episodes", "held the truth", "median width"], rows)


def rare_loss(reuse):
    kinds = {
        "table": (Gamble, {}),
        "network": (Gamble, {"learner": "network"}),
        "network, continuous states": (Spread, {}),
    }
    rows = []
    for name, (env, settings) in kinds.items():
        agents = (qwell.train(env, seed=seed, progress=False, **settings) for seed in range(10))
        rows.append([name, ", ".join(f"{env().worth(agent):.2f}" for agent in agents)])
        print(rows[-1], file=sys.stderr)
    print_table("A rare loss", ["learner", "true mean return, for seeds 0 to 9"], rows)


def sweep(reuse):
    """γ and the rate change on every call, and the network on every fifth, which compiles anew."""
    rows = []
    for call in range(1, 501):
        settings = {"gamma": 0.9 + call / 6000, "learning_rate": 1e-3 + call * 1e-6}
        qwell.train("CartPole-v1", steps=3000, hidden=[8 + call // 5], progress=False, **settings)
        if call % 100 == 0:
            gc.collect()
            mappings = len(Path("/proc/self/maps").read_text().splitlines())
            rows.append([call, mappings, f"{psutil.Process().memory_info().rss / 1e6:.0f}"])
            print(rows[-1], file=sys.stderr)
    print_table("A sweep in one process", ["calls", "mappings", "MB"], rows)
