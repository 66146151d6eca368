"""Tianshou's Rainbow, with the same network, batch and update rate as Qwell's."""

import common
import gymnasium
from tianshou.algorithm import RainbowDQN
from tianshou.algorithm.modelfree.c51 import C51Policy
from tianshou.algorithm.optim import AdamOptimizerFactory
from tianshou.data import Collector, PrioritizedVectorReplayBuffer
from tianshou.env import DummyVectorEnv
from tianshou.utils.net.common import Net
from tianshou.utils.net.discrete import NoisyLinear
from tianshou.utils.torch_utils import policy_within_training_step


def throughput(algo, steps):
    envs = DummyVectorEnv([lambda: gymnasium.make("CartPole-v1")])
    network = Net(
        state_shape=4,
        action_shape=2,
        hidden_sizes=common.HIDDEN,
        softmax=True,
        num_atoms=common.ATOMS,
        dueling_param=({"linear_layer": NoisyLinear}, {"linear_layer": NoisyLinear}),
        linear_layer=NoisyLinear,
    )
    policy = C51Policy(network, envs.action_space[0], num_atoms=common.ATOMS, v_min=0, v_max=100)
    rainbow = RainbowDQN(
        policy=policy,
        optim=AdamOptimizerFactory(lr=1e-3),
        n_step_return_horizon=3,
        target_update_freq=common.TARGET_EVERY // common.TRAIN_EVERY,
    )
    replay = PrioritizedVectorReplayBuffer(common.REPLAY_SIZE, 1, alpha=0.5, beta=0.4)
    collector = Collector(rainbow, envs, replay)
    collector.reset()
    collector.collect(n_step=common.WARMUP, random=True)

    def advance(count):
        with policy_within_training_step(policy):
            for _ in range(count // common.TRAIN_EVERY):
                collector.collect(n_step=common.TRAIN_EVERY)
                rainbow.update(replay, common.BATCH_SIZE)

    return common.steps_per_second(advance, steps)


if __name__ == "__main__":
    common.serve(throughput=throughput)
