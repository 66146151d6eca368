"""RLlib's DQN with two actors: Double, dueling and prioritized, with several steps."""

import os
import time
from unittest import mock

import common

# As in Qwell: loopback only, no usage statistics, and no process that asks which cloud this is.
os.environ |= {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0"}


def solve(seed, started, limit):
    import ray
    from ray.rllib.algorithms.dqn import DQNConfig
    from ray.rllib.core.rl_module.default_model_config import DefaultModelConfig

    with mock.patch.object(ray._private.node.Node, "start_api_server"):
        ray.init("local", include_dashboard=False, num_cpus=3)
    replay = {
        "type": "PrioritizedEpisodeReplayBuffer",
        "capacity": 50_000,
        "alpha": 0.6,
        "beta": 0.4,
    }
    algorithm = (
        DQNConfig()
        .environment("CartPole-v1")
        .env_runners(num_env_runners=common.ACTORS, num_envs_per_env_runner=10)
        .training(
            lr=5e-4,
            train_batch_size_per_learner=32,
            replay_buffer_config=replay,
            n_step=(2, 5),
            double_q=True,
            dueling=True,
            epsilon=[(0, 1.0), (10_000, 0.02)],
        )
        .rl_module(model_config=DefaultModelConfig(fcnet_hiddens=[256], head_fcnet_hiddens=[256]))
        .debugging(seed=seed)
        .build_algo()
    )
    first, solved = None, False
    while not solved and time.time() - started < limit:
        played = algorithm.train()["env_runners"]
        last = (time.time(), played["num_env_steps_sampled_lifetime"])
        first, mean = first or last, played.get("episode_return_mean", 0)
        solved = bool(mean >= 450)  # while exploring, so with no evaluation to pay for
    ray.shutdown()
    rate = (last[1] - first[1]) / (last[0] - first[0])
    return {
        "seconds": last[0] - started,
        "solved": solved,
        "steps_per_second": rate,
        "mean": float(mean),
    }


if __name__ == "__main__":
    common.serve(solve=solve)
