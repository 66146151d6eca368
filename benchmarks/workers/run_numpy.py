"""Q-learning as a textbook would write it."""

import common
import gymnasium
import numpy as np
from grid import Grid


def table_throughput(env, steps):
    env = Grid() if env == "Grid" else gymnasium.make(env)
    q, rng = np.zeros((env.observation_space.n, env.action_space.n)), np.random.default_rng(0)

    def advance(count):
        state, _ = env.reset(seed=0)
        for _ in range(count):
            action = int(rng.integers(q.shape[1]) if rng.random() < 0.1 else q[state].argmax())
            after, reward, terminated, truncated, _ = env.step(action)
            target = reward if terminated else reward + 0.99 * q[after].max()
            q[state, action] += 0.3 * (target - q[state, action])
            state = env.reset()[0] if terminated or truncated else after

    return common.steps_per_second(advance, steps)


if __name__ == "__main__":
    common.serve(table_throughput=table_throughput)
