"""Two different answers on the 1,000-state random walk, cut into ten groups of states.

TD and LSTD reach the TD fixed point. Replayed SGD on whole returns and least-squares Monte Carlo
reach the best fit to the true values (Sutton and Barto, sections 9.3, 9.4 and 9.8).
"""

import gymnasium
import numpy as np

import qwell

WALK = "qwell/RandomWalk-v0"
GROUP = 100


def exact_answers():
    env = gymnasium.make(WALK).unwrapped
    moves, reward = np.zeros((1000, 1000)), np.zeros(1000)
    for state, actions in env.P.items():
        for chance, after, paid, ends in (outcome for each in actions.values() for outcome in each):
            reward[state] += chance / 2 * paid
            moves[state, after] += chance / 2 * (not ends)
    ahead = np.eye(1000) - moves
    values, visits = (
        np.linalg.solve(ahead, reward),
        np.linalg.solve(ahead.T, env.initial_state_distrib),
    )
    features = np.eye(1000 // GROUP).repeat(GROUP, 0)
    weighted = features.T * visits
    return {
        "TD fixed point": np.linalg.solve(weighted @ ahead @ features, weighted @ reward),
        "least squares": np.linalg.solve(weighted @ features, weighted @ values),
    }


def grouped_walk():
    groups = gymnasium.spaces.Discrete(1000 // GROUP)
    return gymnasium.wrappers.TransformObservation(
        gymnasium.make(WALK), lambda s: s // GROUP, groups
    )


def main(steps=300_000):
    methods = {
        "TD": {"method": "td"},
        "LSTD": {"method": "lstd"},
        "replayed SGD": {
            "method": "monte-carlo",
            "hidden": [],
            "optimizer": "sgd",
            "learning_rate": 0.8,
            "replay_size": steps,
        },
        "least-squares MC": {"method": "least-squares-mc"},
    }
    rows = exact_answers()
    for name, settings in methods.items():
        values = qwell.predict(grouped_walk, gamma=1.0, steps=steps, **settings)
        rows[name] = np.array([values(group) for group in range(1000 // GROUP)])
    for name, row in rows.items():
        print(f"{name:17}", *(f"{value:6.2f}" for value in row))
    return rows


if __name__ == "__main__":
    main()
