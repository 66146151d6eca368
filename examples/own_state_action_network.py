"""A network that takes a state and a one-hot action, and gives one value."""

import equinox as eqx
import jax.numpy as jnp

import qwell


class Critic(eqx.Module):
    body: eqx.nn.MLP

    def __init__(self, inputs, outputs, key):
        self.body = eqx.nn.MLP(inputs + outputs, "scalar", width_size=64, depth=2, key=key)

    def __call__(self, state, action):
        return self.body(jnp.concatenate([state, action]))


def main():
    agent = qwell.train("CartPole-v1", network=Critic)
    print(agent.score)
    return agent


if __name__ == "__main__":
    main()
