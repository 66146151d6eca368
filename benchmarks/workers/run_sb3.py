"""Stable-Baselines3, its contrib package and SBX, with RL Zoo's settings for each task."""

import importlib
import time

import common
import gymnasium
import numpy as np
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

PPO_KEYS = ("n_steps", "batch_size", "gae_lambda", "gamma", "n_epochs", "ent_coef", "learning_rate")
PPO = {  # num_envs, normalised, then PPO_KEYS
    "CartPole-v1": (8, False, 32, 256, 0.8, 0.98, 20, 0.0, 1e-3),
    "Acrobot-v1": (16, True, 256, 64, 0.94, 0.99, 4, 0.0, 3e-4),
    "MountainCar-v0": (16, True, 16, 64, 0.98, 0.99, 4, 0.0, 3e-4),
    "LunarLander-v3": (16, False, 1024, 64, 0.98, 0.999, 4, 0.01, 3e-4),
}
DQN_KEYS = (
    *("learning_rate", "batch_size", "buffer_size", "learning_starts", "gamma"),
    *("target_update_interval", "train_freq", "gradient_steps"),
    *("exploration_fraction", "exploration_final_eps"),
)
DQN = {  # steps, then DQN_KEYS
    "CartPole-v1": (50_000, 2.3e-3, 64, 100_000, 1000, 0.99, 10, 256, 128, 0.16, 0.04),
    "Acrobot-v1": (100_000, 6.3e-4, 128, 50_000, 0, 0.99, 250, 4, 4, 0.12, 0.1),
    "MountainCar-v0": (120_000, 4e-3, 128, 10_000, 1000, 0.98, 600, 16, 8, 0.2, 0.07),
    "LunarLander-v3": (100_000, 6.3e-4, 128, 50_000, 0, 0.99, 250, 4, 4, 0.12, 0.1),
}
SAC = {
    "Pendulum-v1": {"learning_rate": 1e-3},
    "MountainCarContinuous-v0": {"buffer_size": 50_000, "batch_size": 512, "ent_coef": 0.1}
    | {"train_freq": 32, "gradient_steps": 32, "gamma": 0.9999, "tau": 0.01, "learning_starts": 0}
    | {"use_sde": True, "policy_kwargs": {"log_std_init": -3.67, "net_arch": [64, 64]}},
}
EVALUATION_EPISODES = 50


class StopWhenSolved(BaseCallback):
    """Stops at the first 50-episode mean over the threshold, and keeps evaluation off the clock."""

    def __init__(self, task, every, started, limit, threshold):
        super().__init__()
        self.threshold = threshold or gymnasium.spec(task).reward_threshold
        self.task, self.every, self.started, self.limit = task, every, started, limit
        self.due, self.evaluating, self.solved, self.envs = every, 0.0, False, None

    def seconds(self):
        return time.time() - self.started - self.evaluating

    def _on_step(self):
        if self.num_timesteps > self.due:
            self.due += self.every
            start = time.time()
            self.solved = self.mean_return() >= self.threshold
            self.evaluating += time.time() - start
        return not self.solved and self.seconds() < self.limit

    def mean_return(self):
        self.envs = self.envs or [gymnasium.make(self.task) for _ in range(EVALUATION_EPISODES)]
        normaliser = self.model.get_vec_normalize_env()
        seen = np.array([env.reset(seed=self.due + i)[0] for i, env in enumerate(self.envs)])
        live, total = set(range(len(self.envs))), 0.0
        while live:
            inputs = normaliser.normalize_obs(seen) if normaliser else seen
            actions, _ = self.model.predict(inputs, deterministic=True)
            for i in sorted(live):
                seen[i], reward, terminated, truncated, _ = self.envs[i].step(actions[i])
                total += float(reward)
                if terminated or truncated:
                    live.remove(i)
        return total / len(self.envs)


def solve(library, algo, task, seed, started, limit, threshold=None):
    package = importlib.import_module(library)
    if algo == "ppo":
        num_envs, normalised, *values = PPO[task]
        settings = dict(zip(PPO_KEYS, values, strict=True))
        env = make_vec_env(task, num_envs, seed=seed)
        env = VecNormalize(env, gamma=settings["gamma"]) if normalised else env
        model = package.PPO("MlpPolicy", env, seed=seed, **settings)
        steps, every = 10**7, max(2048, num_envs * settings["n_steps"])
    elif algo == "sac":
        model = package.SAC("MlpPolicy", task, seed=seed, **SAC[task])
        steps, every = 10**6, 1000
    else:
        steps, *values = DQN[task]
        settings = dict(zip(DQN_KEYS, values, strict=True))
        network = {"net_arch": [256, 256]}
        model = package.DQN("MlpPolicy", task, seed=seed, policy_kwargs=network, **settings)
        every = 4096
    callback = StopWhenSolved(task, every, started, limit, threshold)
    model.learn(steps, callback=callback)
    return {"seconds": callback.seconds(), "solved": callback.solved, "steps": model.num_timesteps}


def in_seconds(library, algo, task, seed, seconds):
    """With the library's defaults, and the clock started once it is imported."""
    build = getattr(importlib.import_module(library), algo.upper())
    callback = StopWhenSolved(task, 10**12, time.time(), seconds, None)
    model = build("MlpPolicy", task, seed=seed).learn(10**12, callback=callback)
    return {"mean": callback.mean_return(), "steps": model.num_timesteps}


def throughput(algo, steps):
    network = {"net_arch": common.HIDDEN}
    if algo == "qr-dqn":
        build = importlib.import_module("sb3_contrib").QRDQN
        network["n_quantiles"] = common.QUANTILES
    else:
        build = importlib.import_module("stable_baselines3").DQN
    model = build(
        "MlpPolicy",
        "CartPole-v1",
        policy_kwargs=network,
        batch_size=common.BATCH_SIZE,
        train_freq=common.TRAIN_EVERY,
        buffer_size=common.REPLAY_SIZE,
        learning_starts=common.WARMUP,
        target_update_interval=common.TARGET_EVERY,
        seed=0,
    )
    return common.steps_per_second(lambda n: model.learn(n, reset_num_timesteps=False), steps)


def atari(steps):
    from stable_baselines3 import DQN
    from stable_baselines3.common.env_util import make_atari_env
    from stable_baselines3.common.vec_env import VecFrameStack

    env = VecFrameStack(make_atari_env("ale_py:PongNoFrameskip-v4", seed=0), 4)
    model = DQN(
        "CnnPolicy",
        env,
        batch_size=32,
        train_freq=4,
        buffer_size=10_000,
        learning_starts=100,
        seed=0,
    )
    model.exploration_schedule = lambda _: 0.1
    return common.steps_per_second(lambda n: model.learn(n, reset_num_timesteps=False), steps)


if __name__ == "__main__":
    common.serve(solve=solve, in_seconds=in_seconds, throughput=throughput, atari=atari)
