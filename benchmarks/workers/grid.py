"""A user's own tabular environment, as cheap as a Python one can be."""

import gymnasium


class Grid(gymnasium.Env):
    observation_space, action_space = gymnasium.spaces.Discrete(144), gymnasium.spaces.Discrete(4)

    def reset(self, *, seed=None, options=None):
        self.x = self.y = self.age = 0
        return 0, {}

    def step(self, action):
        self.x = min(max(self.x + (1, -1, 0, 0)[action], 0), 11)
        self.y = min(max(self.y + (0, 0, 1, -1)[action], 0), 11)
        self.age += 1
        state = 12 * self.x + self.y
        return state, -1.0, state == 143, self.age == 200, {}
