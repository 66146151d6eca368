"""Your own loss: from a batch of predictions and of targets, one loss for each."""

import jax.numpy as jnp

import qwell


def log_cosh(prediction, target):
    error = prediction - target
    return jnp.logaddexp(error, -error) - jnp.log(2)


def main():
    agent = qwell.train("CartPole-v1", loss=log_cosh)
    print(agent.score)
    return agent


if __name__ == "__main__":
    main()
