"""The table that `auto` uses: count what happens, and solve the model that the counts make.

Such a table holds the best values that the data allow, with no step size to tune (certainty
equivalence; Sutton and Barto, 6.3). It explores by heading for untried actions, as R-max does.
"""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from qwell.learners.masks import MaskRecord
from qwell.maths.planning import Sweeps, state_numbers, value_iteration
from qwell.models.linear import LinearQ
from qwell.replay import ring
from qwell.types import Array, Parameters, Plan, Stats, Trajectory

MOVES = 2**31
SWEEP_WORK = 4_000_000  # entries read in one refresh, which starts from the last one's values


class Counts:
    """A pair is action * states + state, and a situation is a state with a mask.

    All that it knows is in `known`, once `arrays` has merged the latest moves.
    """

    def __init__(self, sizes: tuple[int, ...], lowest: Array, actions: int, gamma: float) -> None:
        self._sizes, self._lowest, self._gamma = sizes, lowest, gamma
        self.shape = (actions, int(np.prod(sizes)))
        self._new: list[tuple[Array, Array]] = []
        self._numbers: dict[bytes, int] = {}
        self.known = {
            "tries": np.zeros(self.shape),
            "reward": np.zeros(self.shape),
            "offered": np.zeros(self.shape, bool),
            "situations": np.zeros((0, 4 + -(-actions // 8)), np.uint8),  # an int32, and bits
            "moves": np.zeros(0, np.int64),  # pair * MOVES + situation, sorted
            "move_counts": np.zeros(0),
            "values": np.zeros((2, 0)),  # of the situations: cautious, and hopeful
        }

    @property
    def arrays(self) -> dict[str, Array]:
        arrays = self.known
        if self._new:
            known = (arrays["moves"], arrays["move_counts"])
            moves, counts = map(np.concatenate, zip(known, *self._new, strict=True))
            arrays["moves"], inverse = np.unique(moves, return_inverse=True)
            arrays["move_counts"], self._new = np.bincount(inverse, counts).astype(float), []
            added = len(arrays["situations"]) - arrays["values"].shape[1]
            arrays["values"] = np.pad(arrays["values"], [(0, 0), (0, added)])
        return arrays

    @property
    def masks(self) -> MaskRecord:
        known = self.known
        if "barred" not in known:  # only tasks with masks have these
            _, known["barred"], known["terminal"] = MaskRecord.empty(*self.shape[::-1])
        return MaskRecord(known["offered"].T, known["barred"], known["terminal"])

    def _states(self, observation: Array) -> Array:
        return state_numbers(observation, self._lowest, self._sizes)

    def _situations(self, state: Array, mask: Array | None) -> Array:
        """Their numbers, in the order in which they were first met."""
        known, numbers = self.known["situations"], self._numbers
        numbers.update((known[i].tobytes(), i) for i in range(len(numbers), len(known)))
        bits = np.packbits(np.ones((len(state), self.shape[0]), bool) if mask is None else mask, 1)
        rows = np.hstack([state.astype("<i4")[:, None].view(np.uint8), bits])
        keys = state if mask is None else rows.view(f"V{rows.shape[1]}")[:, 0]
        _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
        found = np.array([numbers.setdefault(r.tobytes(), len(numbers)) for r in rows[first]], int)
        self.known["situations"] = np.vstack([known, rows[first[found >= len(known)]]])
        return found[inverse]

    def add(self, steps: Trajectory) -> None:
        """Steps along one axis."""
        arrays, states = self.known, self.shape[1]
        state, onward = self._states(steps.observation), steps.terminated < 1
        pair = steps.action.astype(np.int64) * states + state
        np.add.at(arrays["tries"].reshape(-1), pair, 1.0)
        np.add.at(arrays["reward"].reshape(-1), pair, steps.reward.astype(float))
        if steps.mask is None:
            arrays["offered"][:, state] = True
        else:
            self.masks.after(state, self._states(steps.next_observation), steps)
        mask = None if steps.next_mask is None else steps.next_mask[onward]
        reached = self._situations(self._states(steps.next_observation[onward]), mask)
        self._new.append(
            (pair[onward] * MOVES + reached, 1 - steps.terminated[onward].astype(float))
        )

    def solve(self, hopeful: bool, effort: int = 1) -> Sweeps:
        """Untried actions are out of the question, or else, if `hopeful`, the best there is."""
        from scipy.sparse import csr_array  # slow to import, and only tables need it

        arrays, gamma = self.arrays, self._gamma
        tries, values = arrays["tries"], arrays["values"][int(hopeful)]
        pair, reached = np.divmod(arrays["moves"], MOVES)
        probability = arrays["move_counts"] / tries.ravel()[pair]
        moves = csr_array((probability, (pair, reached)), (tries.size, len(values)))
        states = arrays["situations"][:, :4].copy().view("<i4")[:, 0]
        masks = np.unpackbits(arrays["situations"][:, 4:], 1, count=self.shape[0]).T.astype(
            bool, "C"
        )
        mean = arrays["reward"] / np.maximum(tries, 1)
        reward = np.where(tries > 0, mean, -np.inf)
        if hopeful:
            unknown = 2 * (np.abs(mean).max() or 1.0) / max(1 - gamma, 1e-3)
            reward[arrays["offered"] & (tries == 0)] = unknown
        else:  # a situation that was reached and never left is taken to be an ordinary one
            unknown = values[reached] @ arrays["move_counts"] / max(arrays["move_counts"].sum(), 1)
        most = min(max(SWEEP_WORK // (moves.nnz + tries.size + masks.size), 3), 300) * effort
        return value_iteration(moves, reward, gamma, values, most, None, unknown, (states, masks))

    def table(self, sweeps: Sweeps) -> Array:
        """[1, state, action]. Untried actions rank last, and those never legal get −inf."""
        q, offered = sweeps.q, self.known["offered"]
        worst = np.where(np.isinf(q), np.inf, q).min(0)
        filled = np.where(np.isinf(q), below(np.where(np.isinf(worst), 0, worst)), q)
        return np.where(offered | ~offered.any(0), filled, -np.inf).T[None].astype(np.float32, "C")


def below(value: Array) -> Array:
    """A little less, at any scale."""
    return value - 0.01 * abs(value) - 1e-9


class CollectorState(NamedTuple):
    parameters: Parameters
    latest: ring.Ring


@dataclass(frozen=True)
class Collector:
    """The compiled half, which only keeps a chunk's steps for `Planner`."""

    q: LinearQ
    actions: int
    rows: int
    placement: Parameters = field(compare=False)

    cued = False

    def initial_state(self, rng: np.random.Generator, example: Trajectory) -> CollectorState:
        weights = np.zeros((1, self.q.basis.size, self.actions), np.float32)
        latest = ring.empty_ring(example, self.rows)
        parameters = self.placement | {"weights": weights}
        if example.mask is not None:
            parameters["needs_mask"] = np.ones(self.q.basis.size, bool)
        return CollectorState(parameters, latest)

    def draws(self, rng: np.random.Generator, rounds: int) -> dict[str, Array]:
        return {}

    def learn(self, state: CollectorState, steps: Trajectory, plan: Plan) -> tuple[Any, Stats]:
        nothing = jnp.zeros((), jnp.float32)
        latest = ring.append(state.latest, steps)
        return state._replace(latest=latest), Stats(nothing, nothing, nothing)

    def interrupt(self, state: CollectorState) -> CollectorState:
        return state

    def shipped(self, state: CollectorState) -> Parameters:
        return state.parameters

    def gauges(self, state: CollectorState) -> dict[str, float]:
        return {}


class Planner:
    """The host's half: it takes each chunk's steps, and now and then solves again."""

    def __init__(self, counts: Counts, device: Any) -> None:
        self.counts, self._device = counts, device
        # The last step solved at, how often it has been, the last change, and the mean value.
        counts.arrays["progress"] = np.zeros(4)
        counts.arrays["table"] = np.zeros((1, *counts.shape[::-1]), np.float32)

    def digest(self, state: CollectorState, steps: int, urgent: bool) -> CollectorState:
        latest = jax.device_get(state.latest)
        rows = jax.tree.map(lambda x: x[: latest.filled].reshape(-1, *x.shape[2:]), latest.steps)
        self.counts.add(rows if rows.idle is None else jax.tree.map(lambda x: x[~rows.idle], rows))
        head, filled = jax.device_put(
            (np.zeros((), np.int32), np.zeros((), np.int32)), self._device
        )
        state = state._replace(latest=state.latest._replace(head=head, filled=filled))
        if rows.mask is not None:
            needs_mask = jax.device_put(self.counts.masks.needs_mask(), self._device)
            state = state._replace(parameters=state.parameters | {"needs_mask": needs_mask})
        solved_at, times, *_ = self.counts.known["progress"]
        if not urgent and steps < 1.04 * solved_at:
            return state
        arrays = self.counts.arrays
        acting = cautious = self.counts.solve(hopeful=False)
        arrays["values"][0], arrays["table"] = cautious.values, self.counts.table(cautious)
        if times % 2 == 0:  # turn about, so that the best path is measured well too
            acting = self.counts.solve(hopeful=True)
            arrays["values"][1] = acting.values
        tried = arrays["tries"] > 0
        mean = np.average(cautious.q[tried], weights=arrays["tries"][tried])
        arrays["progress"] = np.array([steps, times + 1, cautious.change, mean])
        weights = jax.device_put(self.counts.table(acting), self._device)
        return state._replace(parameters=state.parameters | {"weights": weights})

    def gauges(self) -> dict[str, float]:
        *_, change, mean = self.counts.known["progress"]
        return {"loss": float(0.5 * change**2), "value": float(mean)}

    def extremes(self) -> tuple[float, float]:
        """The sizes of the largest value and the largest mean reward."""
        known = self.counts.known
        rewards = np.abs(known["reward"]) / np.maximum(known["tries"], 1)
        return float(np.abs(known["values"][0]).max(initial=0)), float(rewards.max())

    def table(self, settle: bool) -> Array:
        if settle:
            return self.counts.table(self.counts.solve(hopeful=False, effort=100))
        return self.counts.known["table"]
