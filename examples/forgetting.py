"""Catastrophic forgetting, and how replay prevents it.

A network learns what each point on a line pays, and is then shown only the left half. Without
replay its values on the right drift, though nothing there has changed. With replay they hold.
"""

import numpy as np
from gymnasium import spaces

import qwell

STEPS = 6000  # in each phase
RIGHT = np.linspace(0.2, 1, 30)


def payoff(x: float) -> float:
    return float(np.sin(5 * x))


def error_on_the_right(learner: qwell.Learner) -> float:
    agent = learner.agent()
    return float(np.mean([abs(agent.q_values([x])[0] - payoff(x)) for x in RIGHT]))


def errors(replay: bool, seed: int = 0) -> list[float]:
    """After seeing the whole line, and then after seeing only its left half."""
    rng, found = np.random.default_rng(seed), []
    learner = qwell.Learner(
        spaces.Box(-1, 1, (1,)),
        spaces.Discrete(1),
        algo="dqn",
        replay=replay,
        train_every=2,
        batch_size=32,
        learning_rate=2e-3,
        warmup=100,
        seed=seed,
    )
    for high in (1, 0):
        for x in rng.uniform(-1, high, STEPS):
            learner.act([x])
            learner.observe(payoff(x), [x], terminated=True)
        found.append(error_on_the_right(learner))
    return found


if __name__ == "__main__":
    print("Mean error on the right   after the whole line   after the left half only")
    for replay in (False, True):
        before, after = errors(replay)
        print(f"{'with' if replay else 'without'} replay".ljust(26) + f"{before:<23.3f}{after:.3f}")
