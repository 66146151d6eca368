"""Flappy Bird from its 12 numbers, with the pipes passed as the true goal.

Install it with `pip install --no-deps flappy-bird-gymnasium`. It asks for pygame, which would
overwrite the pygame-ce that Qwell uses, and it runs on either.
"""

import gymnasium

import qwell


def flappy_bird():
    return gymnasium.make(
        "flappy_bird_gymnasium:FlappyBird-v0", use_lidar=False, disable_env_checker=True
    )


def main(**settings):
    agent = qwell.train(flappy_bird, goal="score", **settings)
    print(f"Pipes in an episode: {agent.score.mean_goal:.0f}")
    return agent


if __name__ == "__main__":
    main()
