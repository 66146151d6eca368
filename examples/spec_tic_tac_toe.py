"""One-player tic-tac-toe in the spec and time-step style of dm_env and TF-Agents.

Qwell takes it as it is: `qwell train examples/spec_tic_tac_toe.py:Board`. It needs `dm-env`.
"""

import dm_env
import numpy as np
from dm_env import specs

import qwell


class Board(dm_env.Environment):
    def observation_spec(self):
        return specs.BoundedArray((1, 9), np.int32, minimum=0, maximum=1)

    def action_spec(self):
        return specs.BoundedArray((), np.int32, minimum=0, maximum=8)

    def reset(self):
        self.cells = np.zeros((1, 9), np.int32)
        return dm_env.restart(self.cells)

    def step(self, action):
        if self.cells[0, action]:
            return dm_env.termination(-1.0, self.cells)
        self.cells[0, action] = 1
        if self.cells.all():
            return dm_env.termination(1.0, self.cells)
        return dm_env.transition(0.05, self.cells)


def main():
    agent = qwell.train(Board, stop_at=1.4)
    print(agent.score)
    return agent


if __name__ == "__main__":
    main()
