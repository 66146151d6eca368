"""Algorithms that play at random, and then fit all the steps at once."""

from __future__ import annotations

import abc
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Literal, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np

from qwell.algorithms.algorithm import State
from qwell.algorithms.collecting import Collected, Collector, without_padding
from qwell.maths.planning import whole_range
from qwell.parts.declaring import setting
from qwell.parts.exploration import EpsilonGreedy
from qwell.parts.features import Features
from qwell.q_functions.linear import LinearQ
from qwell.q_functions.placement import linear_q
from qwell.system.machine import require_memory

if TYPE_CHECKING:
    from jaxtyping import Array, PyTree

    from qwell.algorithms.algorithm import QFunction, Spec, Statistics
    from qwell.envs.layout.rows import Layout
    from qwell.q_functions.placement import Sample
    from qwell.types import Trajectory


class Fitted(NamedTuple):
    q: QFunction
    parameters: PyTree
    losses: list[float]  # of each iteration


@dataclass(frozen=True)
class _Zero:
    """The Q-function of random play."""

    actions: int

    def __call__(self, parameters: PyTree, rows: Array, noise: None = None) -> Array:
        return jnp.zeros((len(rows), self.actions), jnp.float32)


@dataclass
class _Dataset:
    layout: Layout
    iterations: list[Trajectory] = field(default_factory=list)
    fitted: Fitted | None = None  # to all of them
    arrays: dict[str, np.ndarray] = field(default_factory=dict)  # none: it is never checkpointed

    def episodes(self) -> Trajectory:
        """Along one axis, environment after environment, with unfinished episodes cut short."""
        steps = jax.tree.map(lambda *parts: np.concatenate(parts).swapaxes(0, 1), *self.iterations)
        steps.is_last[:, :-1] |= steps.is_first[:, 1:]
        steps.is_last[:, -1] = True
        return without_padding(steps)


@dataclass(frozen=True, kw_only=True)
class BatchFit(Collector):
    exploration: EpsilonGreedy = field(default_factory=lambda: EpsilonGreedy(hold_actions=True))
    warmup: int = setting("warmup", 0, compiled=False)
    steps: int | None = setting("steps", 50_000, compiled=False)
    seed: int = setting("seed", 0, compiled=False)
    layout: Layout = field(default=None, compare=False, repr=False)  # type: ignore[assignment]

    @abc.abstractmethod
    def fit(self, steps: Trajectory, layout: Layout) -> Fitted:
        """From steps along one axis, episode after episode."""

    def bind(self, spec: Spec, layout: Layout, sample: Sample) -> Self:
        at_random = replace(self.exploration, schedule="constant", start=1.0)
        return replace(self, spec=spec, layout=layout, exploration=at_random)

    @property
    def q(self) -> QFunction:
        return _Zero(self.spec.actions)

    def init(self, rng: np.random.Generator) -> State:
        return State(
            self.hyperparameters(), Collected({}, self.empty_ring()), _Dataset(self.layout)
        )

    def kept(self, steps: Trajectory) -> Trajectory:
        return steps  # `is_first` shows where episodes were restarted

    def _fitted(self, state: State) -> Fitted:
        dataset: PyTree = state.host
        if dataset.fitted is None:
            fit = replace(self, gamma=state.hyperparameters.gamma).fit
            dataset.fitted = fit(dataset.episodes(), dataset.layout)
        return dataset.fitted

    def adapt(self, state: State, statistics: Statistics) -> State:
        learner, steps = self.drain(state.learner)
        dataset: PyTree = state.host
        dataset.iterations.append(jax.tree.map(np.array, steps))
        dataset.fitted = None
        return state._replace(learner=learner)

    def metrics(self, state: State, statistics: Statistics) -> dict[str, float]:
        is_over = self.steps and statistics.steps >= self.steps
        return {"loss": self._fitted(state).losses[-1]} if is_over else {}

    def policy(self, state: State, final: bool = False) -> tuple[QFunction, PyTree]:
        fitted = self._fitted(state)
        return fitted.q, fitted.parameters


@dataclass(frozen=True, kw_only=True)
class LSPI(BatchFit):
    """Least-squares policy iteration. With `bootstrap="none"`, least-squares Monte Carlo."""

    learner = "lspi"

    features: Features = field(default_factory=Features, compare=False)
    bootstrap: Literal["greedy", "none"] = setting("bootstrap", "greedy", compiled=False)

    def fit(self, steps: Trajectory, layout: Layout) -> Fitted:
        from qwell.algorithms.least_squares import fit_lspi  # SciPy is slow to import

        q, placement = self._linear_q(steps, layout)
        actions = layout.actions.count
        if not q.basis.sparse:
            size = 32 * len(steps.reward) * q.basis.size + 40 * (actions * q.basis.size) ** 2
            require_memory(size, "lspi with these features", "Use fewer features or steps.")
        bootstraps = self.bootstrap != "none"
        return Fitted(q, *fit_lspi(q, placement, steps, actions, self.gamma, bootstraps))

    def _linear_q(self, steps: Trajectory, layout: Layout) -> tuple[LinearQ, PyTree]:
        """Unless told otherwise: a table for whole numbers, and smooth features for the rest."""
        features = self.features
        is_binned = features.bins or features.grid_step
        if features.kind in (None, "one-hot") and not is_binned and not layout.observations.sizes:
            if table := whole_range(steps):
                lowest, sizes = table
                q = LinearQ("grid", sizes)
                return q, q.placement(lowest - 0.5, lowest - 0.5 + sizes)
            if features.kind is None:
                features = replace(features, kind="rbf" if layout.width <= 2 else "polynomial")
        return linear_q(features, layout, lambda needed: steps.observation)


@dataclass(frozen=True, kw_only=True)
class FittedQ(BatchFit):
    """Fitted Q iteration, with extremely randomised trees or nearest neighbours."""

    learner = "fitted-q"

    regressor: Literal["trees", "neighbours"] = setting("regressor", "trees", compiled=False)

    def fit(self, steps: Trajectory, layout: Layout) -> Fitted:
        from qwell.algorithms.fitted_q import fit_fitted_q  # scikit-learn is an extra

        actions = layout.actions.count
        return Fitted(*fit_fitted_q(steps, actions, self.gamma, self.regressor, self.seed))
