"""A new replay sampler: replay losses more often than they happen, and the agent turns cautious."""

from dataclasses import dataclass, replace

import jax.numpy as jnp

import qwell
from qwell import parts, presets

# A move slips sideways one time in five. The short way passes a hole, and the long way none.
LAKE = {"desc": ["FFFFF", "FFFFF", "SFFFG", "FFHFF"], "success_rate": 0.8}
LAKE["reward_schedule"] = (1, -0.2, -0.05)  # at the goal, in the hole, and elsewhere
TASK = {"env": "FrozenLake-v1", "env_args": LAKE, "gamma": 0.9, "steps": 30_000}
TASK |= {"target_every": 200, "evaluate_every": 0}


@dataclass(frozen=True)
class LossesFirst(parts.Replay):
    below: float = -0.1
    factor: float = 30.0

    def sample(self, state, buffer, draws):  # `draws` are uniform, one for each sample
        ranks = jnp.arange(buffer.capacity)  # from the oldest step to the newest
        is_loss = buffer.read(buffer.slots(ranks)).reward < self.below
        total = jnp.cumsum((ranks < buffer.available) * jnp.where(is_loss, self.factor, 1))
        chosen = jnp.searchsorted(total, draws * total[-1])
        return buffer.slots(chosen), jnp.ones_like(draws)  # the slots, and their weights


def algorithm():
    return replace(presets.dqn(), replay=LossesFirst(size=20_000))


if __name__ == "__main__":
    for algo in ("dqn", algorithm):
        returns = qwell.train(algo=algo, **TASK).score.returns
        print(f"{(returns < -0.1).mean():.0%} of episodes end in a loss")
