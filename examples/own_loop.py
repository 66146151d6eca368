"""A program that owns its loop, as a game or a plant does, learns with `act` and `observe`."""

import gymnasium

import qwell


def main(steps=40_000):
    game = gymnasium.make("CartPole-v1")
    learner = qwell.Learner(game.observation_space, game.action_space, steps=steps)
    observation, _ = game.reset(seed=0)
    for _ in range(steps):
        observation, reward, terminated, truncated, _ = game.step(learner.act(observation))
        learner.observe(reward, observation, terminated, truncated)
        if terminated or truncated:
            observation, _ = game.reset()
    score = qwell.evaluate(learner.agent(), game, episodes=10)
    print(score)
    return score


if __name__ == "__main__":
    main()
