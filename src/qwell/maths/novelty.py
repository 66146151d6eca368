"""How new a state is, within its episode and over a lifetime (Badia et al. 2020, Never Give Up)."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from qwell.types import Array

NEIGHBOURS = 10
KERNEL_EPSILON = 1e-4
CLUSTER_DISTANCE = 8e-3
PSEUDO_COUNT = 1e-3
MOST_SIMILARITY = 8.0
MOST_LIFELONG = 5.0  # L
DISTANCES_AVERAGED = 200_000  # older ones fade, since the embedding changes as it learns
ERRORS_AVERAGED = 5000  # or the predictor's first errors would make all later ones look small


class Episodic(NamedTuple):
    embeddings: Array  # [env, size, embedding]: a ring
    visits: Array  # [env]: so far in this episode
    mean_distance: Array  # squared, to the neighbours
    distances: Array  # that went into it


def empty_episodic(num_envs: int, size: int, width: int) -> Episodic:
    embeddings, zero = np.zeros((num_envs, size, width), np.float32), np.zeros((), np.float32)
    return Episodic(embeddings, np.zeros(num_envs, np.int32), zero, zero.copy())


def _visit(memory: Episodic, row: tuple[Array, Array, Array]) -> tuple[Episodic, Array]:
    here, reached, is_first = row
    envs, size = np.arange(len(here)), memory.embeddings.shape[1]
    visits = jnp.where(is_first, 0, memory.visits)
    embeddings = memory.embeddings.at[envs, visits % size].set(here)
    squares = ((embeddings - reached[:, None]) ** 2).sum(-1)
    squares = jnp.where(jnp.arange(size) <= visits[:, None], squares, jnp.inf)
    nearest = -jax.lax.top_k(-squares, min(NEIGHBOURS, size))[0]
    found = nearest < jnp.inf
    count = memory.distances + found.sum()
    mean = (memory.mean_distance * memory.distances + jnp.where(found, nearest, 0).sum()) / count
    apart = jnp.maximum(nearest / jnp.maximum(mean, 1e-20) - CLUSTER_DISTANCE, 0)
    similarity = jnp.sqrt((KERNEL_EPSILON / (apart + KERNEL_EPSILON)).sum(-1)) + PSEUDO_COUNT
    reward = jnp.where(similarity > MOST_SIMILARITY, 0, 1 / similarity)
    return Episodic(embeddings, visits + 1, mean, jnp.minimum(count, DISTANCES_AVERAGED)), reward


def episodic_rewards(
    memory: Episodic, here: Array, reached: Array, is_first: Array
) -> tuple[Episodic, Array]:
    """1 / (√Σ K(x, neighbour) + c) for each step's next state, among its episode's earlier ones."""
    return jax.lax.scan(_visit, memory, (here, reached, is_first))


class Moments(NamedTuple):
    samples: Array
    mean: Array
    variance: Array


def update_moments(moments: Moments, errors: Array, counted: Array) -> Moments:
    count = counted.sum()
    mean = (counted * errors).sum() / jnp.maximum(count, 1)
    within = (counted * (errors - mean) ** 2).sum() / jnp.maximum(count, 1)
    share, shift = count / jnp.maximum(moments.samples + count, 1), mean - moments.mean
    variance = (1 - share) * (moments.variance + share * shift**2) + share * within
    samples = jnp.minimum(moments.samples + count, ERRORS_AVERAGED)
    return Moments(samples, moments.mean + share * shift, variance)


def lifelong_factors(moments: Moments, errors: Array) -> Array:
    """α = 1 + (error − μ) / σ, held between 1 and L, from a predictor's errors."""
    factors = 1 + (errors - moments.mean) * jax.lax.rsqrt(moments.variance + 1e-20)
    return jnp.clip(factors, 1, MOST_LIFELONG)
