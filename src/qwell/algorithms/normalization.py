"""Keeps a network's inputs and outputs at a size that it learns well, as a run goes on."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from qwell.algorithms.learner_state import LearnerState
from qwell.parts.values import Categorical, Scalar, Units
from qwell.q_functions import baseline, scaling
from qwell.q_functions.neural import NetworkQ
from qwell.q_functions.popart import PopArt
from qwell.types import Array, Parameters, Trajectory


def _widened(reward_range: Array, steps: Trajectory) -> Array:
    """To hold the rewards that the network was given as inputs in these steps."""
    assert steps.context is not None
    assert steps.is_first is not None
    (least, most), rewards = reward_range, steps.context.last_reward
    least = jnp.where(steps.is_first, least, rewards).min(initial=least)
    most = jnp.where(steps.is_first, most, rewards).max(initial=most)
    return jnp.stack([least, most])


class Normalizer:
    """Where outputs cannot be preserved across a change, the unit is fixed once learning begins."""

    def __init__(self, q: NetworkQ, *, is_on: bool, preserves_outputs: bool = True) -> None:
        self._q, self._is_on = q, is_on
        self._popart = PopArt(q)
        self._preserves_outputs = preserves_outputs and bool(self._popart.outputs)

    def init(self, num_envs: int) -> tuple[Parameters, scaling.Scales]:
        spread = self._q.preprocessor.unscaled_spread()
        units = np.array([1, 1, -1, 1], np.float32)
        parameters = {"centre": np.zeros_like(spread), "spread": spread, "units": units}
        if self._q.takes_rewards:
            parameters["rewards"] = np.array([3e38, -3e38], np.float32)
        if self._q.is_coupled and self._is_on:
            parameters["baseline"] = baseline.initial()
        return parameters, scaling.initial_scales(len(spread), num_envs)

    def update(
        self, state: LearnerState, steps: Trajectory, gamma: Array, fit_inputs: Array
    ) -> LearnerState:
        """Fit the scales to a rollout's observations and rewards, and keep the values unchanged."""
        parameters = dict(state.parameters)
        if "baseline" in parameters:
            parameters["baseline"] = baseline.updated(parameters["baseline"], steps, gamma)
            steps = steps._replace(reward=baseline.centred(parameters, steps, gamma))
        scales = scaling.update_returns(state.scales, steps, gamma)
        if self._q.takes_rewards:
            parameters["rewards"] = _widened(parameters["rewards"], steps)
        if self._is_on:
            scales = scaling.update_inputs(scales, steps.observation, fit_inputs)
            spread = self._q.preprocessor.even_spread(scaling.spread(scales), scales.reach)
            parameters |= {"centre": scales.centre, "spread": spread}
        # Before the first reward and the first update, outputs mean nothing and need no keeping.
        has_learnt = (state.scales.reward > 0) & (state.scales.value > 0)
        old, new = Units(*parameters["units"]), self._units(scales)
        if not self._preserves_outputs:
            new = new._replace(value=jnp.where(has_learnt, old.value, new.value))
        parameters["units"] = jnp.stack(new)
        state = state._replace(scales=scales, parameters=parameters)
        uses_units = self._is_on or isinstance(self._q.values, Categorical) or self._q.network.core
        if not (uses_units and self._preserves_outputs):
            return state
        old = Units(*jnp.where(has_learnt, jnp.stack(old), parameters["units"]))
        weights, target, average = jax.tree.map(
            lambda weights: self._popart(weights, old, new, scales.value),
            (parameters["weights"], state.target, state.average),
        )
        parameters = parameters | {"weights": weights}
        return state._replace(parameters=parameters, target=target, average=average)

    def _units(self, scales: scaling.Scales) -> Units:
        units: Any = scaling.units(scales)
        values = self._q.values
        if isinstance(values, Categorical) and values.value_range:
            units = units._replace(low=-values.value_range, high=values.value_range)
        if not self._is_on:
            return units._replace(value=1.0)
        # Value rescaling and the intrinsic reward are both sized by the largest return.
        is_rescaled = isinstance(values, Scalar) and values.rescale
        if is_rescaled or self._q.has_family or not self._preserves_outputs:
            return units
        return units._replace(value=jnp.minimum(units.value, scaling.largest_useful_unit(scales)))
