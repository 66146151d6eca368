"""Your own Equinox network. It is called on one encoded observation at a time."""

import equinox as eqx
import jax

import qwell


def network(inputs, outputs, key):
    return eqx.nn.MLP(inputs, outputs, width_size=64, depth=2, activation=jax.nn.gelu, key=key)


def main():
    agent = qwell.train("CartPole-v1", network=network)
    print(agent.score)
    return agent


if __name__ == "__main__":
    main()
