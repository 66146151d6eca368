"""LSPI (Lagoudakis and Parr 2003). With one action it is LSTD, or least-squares Monte Carlo."""

from typing import Any

import numpy as np
import scipy.sparse
from scipy.sparse.linalg import lsqr, spsolve

from qwell.maths.planning import below
from qwell.maths.returns import episode_returns
from qwell.q_functions.linear import LinearQ
from qwell.system import programs, runtime
from qwell.types import Array, Parameters, Trajectory

MOST_ITERATIONS = 40
RIDGE = 1e-7  # of the features' mean weight in the data


def _matrix(q: LinearQ, placement: Parameters, observation: Array) -> Any:
    features = np.asarray(
        programs.shared(LinearQ.features, q)(runtime.placed(placement, q), observation)
    )
    if not q.basis.sparse:
        return features.astype(float)
    starts = np.arange(0, features.size + 1, features.shape[1])
    shape = (len(features), q.basis.size)
    return scipy.sparse.csr_array((np.ones(features.size), features.ravel(), starts), shape)


def fit_lspi(
    q: LinearQ,
    placement: Parameters,
    steps: Trajectory,
    actions: int,
    gamma: float,
    bootstrap: bool,
) -> tuple[Parameters, list[float]]:
    """Solve Φᵀ(Φ − γ Φ′) w = Φᵀ r, make the policy behind Φ′ greedy, and repeat.

    Returns the parameters and each iteration's loss.
    """
    reward, discount, last = steps.reward, gamma * steps.discount, slice(None)
    if not bootstrap:
        reward, discount, last = episode_returns(steps, gamma)
    here = _matrix(q, placement, steps.observation)
    there = _matrix(q, placement, steps.next_observation[last])
    taken = [np.flatnonzero(steps.action == action) for action in range(actions)]
    allowed = True if steps.next_mask is None else steps.next_mask[last]
    tried = np.stack([np.abs(here[rows]).sum(0) > 0 for rows in taken], -1)
    # Of an action never taken, or for a table never taken there, nothing is known.
    known = abs(there) @ tried.astype(float) > 0 if q.basis.sparse else tried.any(0)
    allowed = allowed & (known | ~(known & allowed).any(-1, keepdims=True))
    sparse = scipy.sparse.csr_array
    gram = scipy.sparse.block_diag([sparse(here[rows].T @ here[rows]) for rows in taken])
    gram = gram + RIDGE * gram.diagonal().mean() * scipy.sparse.eye_array(gram.shape[0])
    earned = np.concatenate([here[rows].T @ reward[rows] for rows in taken])
    weights, policy, losses = np.zeros((q.basis.size, actions)), None, []
    for _ in range(MOST_ITERATIONS):
        best = np.where(allowed, there @ weights, -np.inf).argmax(-1)
        if policy is not None and (best == policy).all():
            break
        policy = best
        groups = ([rows[policy[rows] == action] for action in range(actions)] for rows in taken)
        onward = scipy.sparse.block_array(
            [[sparse(here[g].T @ (there[g] * discount[g, None])) for g in row] for row in groups]
        )
        system = (gram - onward).tocsc()
        solved = (
            spsolve(system, earned) if q.basis.sparse else np.linalg.solve(system.toarray(), earned)
        )
        weights, index = solved.reshape(actions, -1).T, np.arange(len(reward))
        target = reward + discount * (there @ weights)[index, policy]
        losses.append(float(0.5 * np.mean((target - (here @ weights)[index, steps.action]) ** 2)))
    if q.basis_name in ("table", "grid"):
        weights = np.where(
            tried,
            weights,
            below(weights.min(-1, keepdims=True, where=tried, initial=weights.max())),
        )
    elif not tried.any(0).all():
        values = here @ weights
        lowest = np.full(len(reward), below(values.min() - np.ptp(values)))
        weights[:, ~tried.any(0)] = lsqr(here, lowest)[0][:, None]
    return placement | {"weights": weights[None].astype(np.float32, "C")}, losses
