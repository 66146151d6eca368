"""QR-DQN with an LSTM, on a task that no agent without a memory can win."""

import gymnasium

import qwell
from qwell import algorithms, parts


class Recall(gymnasium.Env):
    """A cue is shown once. Six steps later, repeating it pays 0 or 2, and a mistake nothing."""

    observation_space = gymnasium.spaces.Discrete(4)  # the two cues, waiting, and the question
    action_space = gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cue, self.time = int(self.np_random.integers(2)), 0
        return self.cue, {}

    def step(self, action):
        self.time += 1
        reward = 2.0 * (self.time == 7 and action == self.cue) * self.np_random.integers(2)
        return (3 if self.time == 6 else 2), reward, self.time == 7, False, {}


TASK = {"env": Recall, "steps": 20_000, "target_every": 200, "learning_rate": 5e-3}


def algorithm():
    network = parts.Network(parts.MLP([32], layer_norm=True), parts.LSTM(32))
    sequences = parts.Uniform(sequence_length=14, burn_in=0)
    return algorithms.QLearning(
        network=network, values=parts.Quantile(8), replay=sequences, batch_size=8, train_every=20
    )


if __name__ == "__main__":
    for algo in ("qr-dqn", algorithm):
        print(qwell.train(algo=algo, **TASK).score)
