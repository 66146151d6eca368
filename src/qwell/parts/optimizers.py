"""Optimisers: Optax transformations, with gradient clipping and a rate that is scheduled."""

from __future__ import annotations

import abc
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
import optax

from qwell.parts.declaring import refusing_faults, require_shape, setting
from qwell.system import programs

if TYPE_CHECKING:
    from jaxtyping import Array, ArrayLike, Float

    Weights = Float[Array, " weights"]
    # Gives a flat vector its layers' shapes.
    Unflatten = Callable[[Weights], optax.Params]


@dataclass(frozen=True)
class Optimizer(abc.ABC):
    """It works on flat weights. With `anneal`, the rate falls as training goes on."""

    name: ClassVar[str] = "adam"  # as the `optimizer` setting has it

    learning_rate: float = setting("learning_rate", 1e-3, compiled=False)
    anneal: bool = setting("anneal", True, compiled=False)
    epsilon: float | None = setting("optimizer_epsilon", None)
    clip_norm: float | None = setting("clip_norm", None)
    clip_value: float | None = setting("clip_value", None)

    @abc.abstractmethod
    def transformation(self, epsilon: float) -> optax.GradientTransformation:
        """From the gradient to the direction that the rate multiplies."""

    def init(self, weights: Weights, unflatten: Unflatten | None = None) -> optax.OptState:
        init = self.transformation(self.epsilon or 1e-8).init
        if type(self) not in NAMED.values():
            with refusing_faults(self):
                return programs.jit(init)(weights)
        # These all start from zeros, which need no compiling.
        return jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), jax.eval_shape(init, weights))

    def step(
        self,
        weights: Weights,
        gradient: Weights,
        state: optax.OptState,
        rate: ArrayLike,
        unflatten: Unflatten | None = None,
    ) -> tuple[Weights, optax.OptState]:
        transformation = self.transformation(self.epsilon or 1e-8)
        direction, state = transformation.update(self.clip(gradient), state, weights)
        require_shape(self, "a direction", direction, weights.shape)
        return weights - rate * direction, state

    def clip(self, gradient: Weights) -> Weights:
        if self.clip_value:
            gradient = jnp.clip(gradient, -self.clip_value, self.clip_value)
        if self.clip_norm:
            gradient *= jnp.minimum(1, self.clip_norm / jnp.linalg.norm(gradient))
        return gradient


class Adam(Optimizer):
    def transformation(self, epsilon: float) -> optax.GradientTransformation:
        return optax.scale_by_adam(eps=epsilon)


class RAdam(Optimizer):
    name = "radam"

    def transformation(self, epsilon: float) -> optax.GradientTransformation:
        return optax.scale_by_radam(eps=epsilon)


class RMSProp(Optimizer):
    name = "rmsprop"

    def transformation(self, epsilon: float) -> optax.GradientTransformation:
        return optax.scale_by_rms(decay=0.95, eps=epsilon)


class CenteredRMSProp(Optimizer):
    name = "centered-rmsprop"

    def transformation(self, epsilon: float) -> optax.GradientTransformation:
        return optax.scale_by_stddev(decay=0.95, eps=epsilon)


class SGD(Optimizer):
    name = "sgd"

    def transformation(self, epsilon: float) -> optax.GradientTransformation:
        return optax.identity()


NAMED = {kind.name: kind for kind in (Adam, RAdam, RMSProp, CenteredRMSProp, SGD)}


@dataclass(frozen=True)
class Optax(Optimizer):
    """A whole Optax optimiser. It brings its own rate, and sees the layers in their shapes."""

    optimizer: optax.GradientTransformation = field(kw_only=True)

    def transformation(self, epsilon: float) -> optax.GradientTransformation:
        return self.optimizer

    def init(self, weights: Weights, unflatten: Unflatten | None = None) -> optax.OptState:
        assert unflatten is not None
        return programs.jit(lambda flat: self.optimizer.init(unflatten(flat)))(weights)

    def step(
        self,
        weights: Weights,
        gradient: Weights,
        state: optax.OptState,
        rate: ArrayLike,
        unflatten: Unflatten | None = None,
    ) -> tuple[Weights, optax.OptState]:
        assert unflatten is not None
        gradients = unflatten(self.clip(gradient))
        change, state = self.optimizer.update(gradients, state, unflatten(weights))
        leaves = [leaf.ravel() for leaf in jax.tree.leaves(change)]
        return weights + jnp.concatenate(leaves, dtype=weights.dtype), state
