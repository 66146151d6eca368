"""A sliding-window UCB bandit over a family's members (Badia et al. 2020, Agent57)."""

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
    running: Array  # [copy]: the return of the episode under way


def empty_bandit(copies: int, window: int = WINDOW) -> Bandit:
    zeros = (np.zeros(size, np.float32) for size in (window, copies))
    return Bandit(np.full(window, -1, np.int32), next(zeros), np.zeros((), np.int32), next(zeros))


def record(bandit: Bandit, arms: Array, reward: Array, begun: Array, ended: Array) -> Bandit:
    """Take in steps of shape [time, copy]."""

    def add(running: Array, row: tuple[Array, Array]) -> tuple[Array, Array]:
        running = jnp.where(row[1] > 0, running, 0) + row[0]
        return running, running

    running, returns = jax.lax.scan(add, bandit.running, (reward, begun))
    window, order = len(bandit.arms), jnp.cumsum(ended.ravel(), dtype=jnp.int32)
    kept = ended.ravel() & (order > order[-1] - window)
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
