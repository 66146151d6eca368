"""DQN with random network distillation.

The goal pays 1, at the end of a narrow ledge. Jumping off pays 0.05, and DQN settles for that.
"""

from dataclasses import replace

import qwell
from qwell import parts, presets

LEDGE = {"desc": ["S" + "F" * 9 + "G", "H" * 11], "is_slippery": False}
LEDGE["reward_schedule"] = (1, 0.05, 0)  # at the goal, in a hole, and elsewhere
TASK = {"env": "FrozenLake-v1", "env_args": LEDGE, "gamma": 0.9, "steps": 50_000}
TASK["target_every"] = 200


def algorithm():
    return replace(presets.dqn(), bonus=parts.RND(), batch_size=32)


if __name__ == "__main__":
    for algo in ("dqn", algorithm):
        print(qwell.train(algo=algo, **TASK).score)
