"""MushroomRL's tile-coded Sarsa(λ) on Gymnasium's MountainCar."""

import common
import gymnasium
import numpy as np
from mushroom_rl.algorithms.value import SARSALambdaContinuous
from mushroom_rl.approximators.parametric import LinearApproximator
from mushroom_rl.core import Core, Environment, MDPInfo
from mushroom_rl.features import Features
from mushroom_rl.features.tiles import Tiles
from mushroom_rl.policy import EpsGreedy
from mushroom_rl.utils import spaces
from mushroom_rl.utils.parameters import Parameter


class Adapted(Environment):
    """Its own adapter is for old Gym."""

    def __init__(self, name):
        self.env = gymnasium.make(name).unwrapped
        seen = spaces.Box(self.env.observation_space.low, self.env.observation_space.high)
        super().__init__(MDPInfo(seen, spaces.Discrete(int(self.env.action_space.n)), 0.99, 200))

    def reset(self, state=None):
        return self.env.reset()[0]

    def step(self, action):
        observation, reward, terminated, _, info = self.env.step(int(action[0]))
        return observation, reward, terminated, info


def table_throughput(env, steps):
    task = Adapted(env)
    space, actions = task.info.observation_space, task.info.action_space.n
    features = Features(tilings=Tiles.generate(8, [8, 8], space.low, space.high))
    shapes = {"input_shape": (features.size,), "output_shape": (actions,), "n_actions": actions}
    agent = SARSALambdaContinuous(
        task.info,
        EpsGreedy(Parameter(0.02)),
        LinearApproximator,
        learning_rate=Parameter(0.3 / 8),
        lambda_coeff=0.0,
        features=features,
        approximator_params=shapes,
    )
    np.random.seed(0)
    core = Core(agent, task)
    return common.steps_per_second(lambda n: core.learn(n, n_steps_per_fit=1, quiet=True), steps)


if __name__ == "__main__":
    common.serve(table_throughput=table_throughput)
