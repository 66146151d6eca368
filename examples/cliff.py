"""Sarsa takes the safe path and Q-learning the edge (Sutton and Barto, example 6.6)."""

import gymnasium

import qwell

ROWS, COLUMNS = 4, 12


def path(agent):
    env = gymnasium.make("CliffWalking-v1", max_episode_steps=100)
    states, over = [env.reset()[0]], False
    while not over:
        state, _, terminated, truncated, _ = env.step(agent.act(states[-1]))
        states.append(state)
        over = terminated or truncated
    return states


def main():
    paths = {}
    for algo in ("sarsa", "q-learning"):
        # With no evaluations the latest agent is returned, not the one that scored best.
        agent = qwell.train(
            "CliffWalking-v1",
            algo=algo,
            gamma=1.0,
            epsilon_schedule="constant",
            epsilon_start=0.1,
            steps=200_000,
            evaluate_every=0,
        )
        paths[algo] = path(agent)
        exploring = agent.history[-1]["return"]
        print(f"{algo}: {agent.score.mean:.0f} when greedy, {exploring:.0f} while exploring")
        for row in range(ROWS):
            cells = range(row * COLUMNS, (row + 1) * COLUMNS)
            print(" ".join("o" if s in paths[algo] else "#" if s > 36 else "." for s in cells))
    return paths


if __name__ == "__main__":
    main()
