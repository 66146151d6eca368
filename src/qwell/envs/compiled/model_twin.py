"""A known model as a compiled environment."""

from dataclasses import dataclass, field
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np

from qwell.envs.compiled import StepOutput
from qwell.envs.model import Model
from qwell.types import Array


def _cumulative(probabilities: np.ndarray) -> np.ndarray:
    """Cumulative probabilities that end at exactly 1, so that no draw passes the last outcome."""
    total = probabilities.cumsum(-1)
    return (total / np.maximum(total[..., -1:], 1e-300)).astype(np.float32)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class ModelTwin:
    reset_draws: ClassVar[int] = 1
    step_draws: ClassVar[int] = 1

    starts: Array  # drawn from evenly, or by `start_thresholds` where they are not equally likely
    start_thresholds: Array | None
    thresholds: Array  # [pair, outcome]
    outcomes: Array  # [pair, outcome, (next state, reward, ends)]
    legal: Array | None
    sizes: tuple[int, ...] = field(metadata={"static": True})
    lowest: tuple[float, ...] = field(metadata={"static": True})
    actions: int = field(metadata={"static": True})

    @classmethod
    def of(
        cls, model: Model, legal: np.ndarray | None, low: np.ndarray, high: np.ndarray
    ) -> "ModelTwin":
        assert model.starts is not None
        first = model.first_outcomes()
        listed = model.outcomes
        place = (listed["pair"], np.arange(len(listed)) - first[listed["pair"]])
        probabilities = np.zeros((len(first) - 1, np.diff(first).max()))
        outcomes = np.zeros((*probabilities.shape, 3), np.float32)
        probabilities[place] = listed["probability"]
        outcomes[place] = np.stack([listed["next"], listed["reward"], listed["ends"]], -1)
        starts = np.flatnonzero(model.starts).astype(np.int32)
        uneven = _cumulative(model.starts[starts]) if np.ptp(model.starts[starts]) else None
        thresholds = _cumulative(probabilities)
        sizes = tuple((high - low + 1).astype(int).tolist())
        lowest = tuple(low.tolist())
        return cls(starts, uneven, thresholds, outcomes, legal, sizes, lowest, model.actions)

    def reset(self, uniforms: jax.Array) -> jax.Array:
        if self.start_thresholds is None:
            return self.starts[(uniforms[0] * len(self.starts)).astype(jnp.int32)]
        return self.starts[jnp.searchsorted(self.start_thresholds, uniforms[0], side="right")]

    def step(self, state: jax.Array, action: jax.Array, uniforms: jax.Array) -> StepOutput:
        pair = state * self.actions + action
        outcome = (self.thresholds[pair, :-1] <= uniforms[0]).sum()
        following, reward, ends = self.outcomes[pair, outcome]
        return following.astype(jnp.int32), reward, ends, jnp.zeros((), bool)

    def observe(self, state: jax.Array) -> tuple[jax.Array, jax.Array | None]:
        sizes = np.array(self.sizes, np.int32)
        strides = np.array([sizes[i + 1 :].prod() for i in range(len(sizes))], np.int32)
        digits = jax.lax.rem(jax.lax.div(state[None], strides), sizes)
        row = digits.astype(jnp.float32) + np.array(self.lowest, np.float32)
        return row, None if self.legal is None else self.legal[state]
