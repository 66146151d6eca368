"""DQN on MinAtar's Breakout, a 10 × 10 board with four channels. It needs `pip install minatar`."""

import qwell


def breakout():
    """With all six actions and sticky ones, as in the published curves."""
    from minatar.gym import BaseEnv

    return BaseEnv("breakout")


def main(steps=1_000_000):
    agent = qwell.train(breakout, algo="dqn", steps=steps)
    print(f"Bricks in a game: {agent.score}")
    return agent


if __name__ == "__main__":
    main()
