"""Trains and scores one agent. Its job is a Python literal, and it prints JSON."""

import ast
import json
import sys
import time

import gymnasium

from suite import TASKS
from suite.common import MOST_STEPS, play


def run_qwell(task, seed, seconds, settings):
    env = task.factory()  # before the clock starts, since a task's package may be slow to import
    started = time.perf_counter()
    import qwell
    import qwell.config

    if "seconds" in qwell.config.FIELDS:
        budget = {"seconds": seconds}
    else:
        budget = {"callback": lambda progress: time.perf_counter() - started >= seconds}
    agent = qwell.train(task.factory, seed=seed, progress=False, **budget, **settings)
    result = {
        "seconds": time.perf_counter() - started,
        "steps": int(agent.steps),
        "verdict": getattr(agent, "verdict", None),  # older versions have none
        "findings": [{"kind": each.kind, "message": each.message} for each in agent.findings],
        "attempts": [str(attempt) for attempt in getattr(agent, "attempts", None) or ()],
    }
    return result, play(env, agent, task.episodes)


class Peer:
    """A Stable-Baselines3 model, behind the interface of an agent."""

    def __init__(self, model):
        self.model = model

    def reset(self):
        self.state = None

    def act(self, observation, reward=None):
        action, self.state = self.model.predict(observation, self.state, deterministic=True)
        return action if action.ndim else int(action)


def run_peer(library, task, seed, seconds, settings):
    import torch
    from sb3_contrib import RecurrentPPO
    from stable_baselines3 import PPO
    from stable_baselines3.common.callbacks import ConvertCallback

    def flat():
        """Otherwise a board of small integers is taken for a picture, and divided by 255."""
        return gymnasium.wrappers.FlattenObservation(task.factory())

    torch.set_num_threads(1)
    torch.optim.Adam([torch.zeros(1)])  # the first optimiser imports more of PyTorch
    recurrent = library == "recurrent-ppo"
    algorithm, policy = (RecurrentPPO, "MlpLstmPolicy") if recurrent else (PPO, "MlpPolicy")
    env = flat()
    started = time.perf_counter()
    model = algorithm(policy, env, seed=seed, device="cpu", **settings)
    in_time = ConvertCallback(lambda *_: time.perf_counter() - started < seconds)
    model.learn(10**12, callback=in_time)
    result = {"seconds": time.perf_counter() - started, "steps": model.num_timesteps}
    most_steps = 10_000 if recurrent else MOST_STEPS  # an LSTM takes half a millisecond to act
    return result, play(flat(), Peer(model), task.episodes, most_steps)


def run(library, task, seed, budget, settings):
    task = TASKS[task]
    if library == "qwell":
        result, returns = run_qwell(task, seed, budget, settings)
    else:
        result, returns = run_peer(library, task, seed, budget, settings)
    mean = returns.mean()
    return result | {"return": mean, "share": task.share(mean), "episodes": len(returns)}


if __name__ == "__main__":
    print(json.dumps(run(**ast.literal_eval(sys.argv[1]))))
