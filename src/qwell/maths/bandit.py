"""A sliding-window UCB bandit over a family of policies (Badia et al. 2020, Agent57)."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from qwell.types import Array

WINDOW = 160  # episodes
EPSILON = 0.5
BONUS = 1.0


class Bandit(NamedTuple):
    arms: Array  # [window]: a ring, with −1 where it is still empty
    returns: Array
    head: Array
    running: Array  # [env]: the return of the episode under way


def empty_bandit(num_envs: int, window: int = WINDOW) -> Bandit:
    return Bandit(
        arms=np.full(window, -1, np.int32),
        returns=np.zeros(window, np.float32),
        head=np.zeros((), np.int32),
        running=np.zeros(num_envs, np.float32),
    )


def record(bandit: Bandit, arms: Array, reward: Array, is_first: Array, is_last: Array) -> Bandit:
    """Take in steps of shape [time, env]."""

    def add(running: Array, row: tuple[Array, Array]) -> tuple[Array, Array]:
        reward, is_first = row
        running = jnp.where(is_first, 0, running) + reward
        return running, running

    running, returns = jax.lax.scan(add, bandit.running, (reward, is_first))
    window, order = len(bandit.arms), jnp.cumsum(is_last.ravel(), dtype=jnp.int32)
    kept = is_last.ravel() & (order > order[-1] - window)
    places = jnp.where(kept, (bandit.head + order - 1) % window, window)
    return Bandit(
        jnp.asarray(bandit.arms).at[places].set(arms.ravel().astype(jnp.int32), mode="drop"),
        jnp.asarray(bandit.returns).at[places].set(returns.ravel(), mode="drop"),
        (bandit.head + order[-1]) % window,
        running,
    )


def scores(bandit: Bandit, arms: int) -> Array:
    """μ + β √(1 / n) for each arm, and infinity for one that the window lacks.

    Returns are first scaled to span 0 to 1, so that the reward's units do not matter.
    """
    known = bandit.arms >= 0
    low = jnp.where(known, bandit.returns, jnp.inf).min()
    span = jnp.where(known, bandit.returns - low, 0).max()
    pulled = bandit.arms == jnp.arange(arms)[:, None]
    pulls = pulled.sum(-1)
    total = jnp.where(pulled, (bandit.returns - low) / jnp.maximum(span, 1e-30), 0).sum(-1)
    return jnp.where(pulls > 0, total / pulls + BONUS / jnp.sqrt(pulls), jnp.inf)
