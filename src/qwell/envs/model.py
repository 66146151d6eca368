"""The model of a finite MDP: every transition's probability and reward, stored sparsely."""

import sys
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from qwell.errors import InputError
from qwell.maths.planning import value_iteration

MOST_UNDISCOUNTED_SWEEPS = 20_000
OUTCOME = np.dtype(
    [("pair", "i4"), ("probability", "f8"), ("next", "i4"), ("reward", "f8"), ("ends", "?")]
)


@dataclass(frozen=True, eq=False)
class Model:
    """A state's number is its observation's place in a table, the last value changing fastest."""

    states: int
    actions: int
    outcomes: np.ndarray  # of OUTCOME, sorted by pair, which is state * actions + action
    starts: np.ndarray | None  # the probability of starting in each state

    @classmethod
    def of(
        cls,
        probability: ArrayLike,
        to: ArrayLike,
        reward: ArrayLike,
        ends: ArrayLike,
        starts: np.ndarray,
    ) -> "Model":
        """From arrays that broadcast to [state, action, outcome]."""
        columns = np.broadcast_arrays(probability, to, reward, ends)
        states, actions, _ = columns[0].shape
        possible = columns[0] > 0
        outcomes = np.empty(possible.sum(), OUTCOME)
        outcomes["pair"] = np.nonzero(possible.reshape(states * actions, -1))[0]
        for name, column in zip(("probability", "next", "reward", "ends"), columns, strict=True):
            outcomes[name] = column[possible]
        return cls(states, actions, outcomes, starts / starts.sum())

    @property
    def is_deterministic(self) -> bool:
        """Whether every episode of a policy is the same."""
        one_start = self.starts is not None and np.count_nonzero(self.starts) == 1
        return bool(one_start and (np.diff(self.outcomes["pair"]) > 0).all())

    def first_outcomes(self) -> np.ndarray:
        """Where each pair's outcomes begin, and then where the last pair's end."""
        counts = np.bincount(self.outcomes["pair"], minlength=self.states * self.actions)
        return np.concatenate([[0], counts.cumsum()])

    def legal(self) -> np.ndarray:
        """[state, action]. An action with no outcome is illegal."""
        return (np.diff(self.first_outcomes()) > 0).reshape(self.states, self.actions)

    def action_values(self, gamma: float, policy: np.ndarray | None = None) -> np.ndarray:
        """[state, action], −inf where illegal: the best values, or those of `policy`."""
        import scipy.sparse  # slow to import

        listed = self.outcomes
        pairs = self.states * self.actions
        # Value iteration numbers the pairs by action first.
        pair = listed["pair"] % self.actions * np.int32(self.states)
        pair += listed["pair"] // self.actions
        reward = np.bincount(pair, listed["probability"] * listed["reward"], pairs)
        reward = np.where(self.legal().T, reward.reshape(self.actions, -1), -np.inf)
        onward = (listed["probability"] * ~listed["ends"], (pair, listed["next"]))
        moves = scipy.sparse.csr_array(onward, (pairs, self.states))
        del pair, onward  # a large model needs the memory
        most = sys.maxsize if gamma < 1 else MOST_UNDISCOUNTED_SWEEPS + self.states
        weights = None if policy is None else policy.T
        sweeps = value_iteration(moves, reward, gamma, np.zeros(self.states), most, weights)
        if not sweeps.settled:
            raise InputError(
                "With gamma=1 the values never settle: rewards go on for ever. Lower gamma."
            )
        return sweeps.q.T


def _entries(table: Any, key: int) -> Any:
    try:
        return table[key]
    except LookupError:
        return ()


def _outcomes(table: Any, states: range, actions: range) -> Iterator[tuple[Any, ...]]:
    pair = 0
    for state in states:
        choices = _entries(table, state)
        for action in actions:
            for probability, following, reward, ends in _entries(choices, action):
                if probability:
                    yield pair, probability, following - states.start, reward, ends
            pair += 1


def from_table(table: object, states: range, actions: range, starts: ArrayLike | None) -> Model:
    """From Gymnasium's `P[state][action]`, a list of (probability, next state, reward, ends)."""
    try:
        outcomes = np.fromiter(_outcomes(table, states, actions), OUTCOME)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"P[state][action] must list (probability, next state, reward, terminated): {error}."
        ) from error
    pair = outcomes["pair"]
    total = np.bincount(pair, outcomes["probability"])[pair]
    is_outside = (outcomes["next"] < 0) | (outcomes["next"] >= len(states))
    faults = {
        "probabilities that do not sum to 1": ~(abs(total - 1) < 1e-5),
        "a negative probability": outcomes["probability"] < 0,
        "a reward that is not finite": ~np.isfinite(outcomes["reward"]),
        "a next state outside the observation space": is_outside & ~outcomes["ends"],
    }
    for fault, found in faults.items():
        if found.any():
            state, action = divmod(pair[found.argmax()], len(actions))
            raise InputError(f"P[{states[state]}][{actions[action]}] has {fault}. Correct it.")
    if not len(outcomes):
        raise InputError("P has no entry for any state of the observation space. Fill it in.")
    outcomes["next"] = outcomes["next"].clip(0, len(states) - 1)
    return Model(len(states), len(actions), outcomes, None if starts is None else np.array(starts))
