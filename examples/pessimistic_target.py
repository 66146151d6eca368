"""A new target rule: expect the worst action now and then (Gaskett 2003).

DQN walks along the holes' edge. With this rule it keeps its distance.
"""

from dataclasses import dataclass, replace

import jax.numpy as jnp

import qwell
from qwell import parts, presets

SHORE = {"desc": ["FFFFFF", "SFFFFG", "HHHHHH"], "is_slippery": False}
TASK = {"env": "FrozenLake-v1", "env_args": SHORE, "gamma": 0.9, "steps": 30_000}
TASK["evaluate_every"] = 0  # or an early agent would be kept, for reaching the goal sooner


@dataclass(frozen=True)
class Pessimistic(parts.TargetRule):
    doubt: float = 0.2

    def __call__(self, window):
        following = window.after(None)  # the values at each step's next observation
        legal = True if following.mask is None else following.mask
        best = jnp.max(following.values, -1, where=legal, initial=-1e30)
        worst = jnp.min(following.values, -1, where=legal, initial=1e30)
        value = (1 - self.doubt) * best + self.doubt * worst
        returns = window.steps.reward + window.discount * value
        return parts.Target(returns[: window.length])


def algorithm():
    return replace(presets.dqn(), target=Pessimistic())


if __name__ == "__main__":
    for algo in ("dqn", algorithm):
        print(qwell.train(algo=algo, **TASK).score.lengths.mean(), "steps to the goal")
