import gymnasium

import qwell


class Trap(gymnasium.Env):
    """Action 1 pays and stays. Action 0 leads to a state that cannot be left. It never ends."""

    observation_space = action_space = gymnasium.spaces.Discrete(2)

    def __init__(self):
        self.longest = self.age = 0

    def reset(self, *, seed=None, options=None):
        self.state = self.age = 0
        return 0, {}

    def step(self, action):
        self.state |= action == 0
        self.age += 1
        self.longest = max(self.longest, self.age)
        return int(self.state), float(not self.state), False, False, {}


def test_a_batch_method_restarts_a_task_that_never_ends():
    env, lengths = Trap(), []
    agent = qwell.train(
        env, algo="lspi", gamma=0.5, steps=12_000, callback=lambda _: lengths.append(env.longest)
    )
    assert max(lengths) == 1000
    assert agent.q_values(0).round(2).tolist() == [0, 2]
