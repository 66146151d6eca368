"""Any Optax optimiser. It brings its own learning rate and schedule."""

import optax

import qwell


def main():
    agent = qwell.train("CartPole-v1", optimizer=optax.adamw(2e-3, weight_decay=1e-2))
    print(agent.score)
    return agent


if __name__ == "__main__":
    main()
