"""Kinds of value: what a network's outputs mean, what they should be, and the loss between.

Outputs are [..., atoms, actions], and those of one action [..., atoms]. Rewards and means are in
the environment's units; `Units` connects those to the network's.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import jax
import jax.numpy as jnp

from qwell.types import Array

Loss: TypeAlias = Callable[[Array, Array], Array]

# A wider quadratic zone would learn expectiles, whose mean is not the mean return.
QUANTILE_SMOOTHING = 0.02


class Units(NamedTuple):
    value: Array  # the return that a network output of 1 stands for
    reward: Array  # the largest reward's size
    low: Array  # the ends of a categorical support
    high: Array


def huber(error: Array, width: Array) -> Array:
    """½ error² within `width`, and a straight line beyond."""
    inner = jax.lax.stop_gradient(jnp.clip(error, -width, width))
    return inner * (error - 0.5 * inner)


def _backup(reward: Array, discount: Array, outputs: Array, policy: Array, units: Units) -> Array:
    next_outputs = (outputs * policy[..., None, :]).sum(-1)
    return (reward / units.value)[..., None] + discount[..., None] * next_outputs


@dataclass(frozen=True)
class Scalar:
    """One expected return for each action."""

    penalty: str | Loss = "squared"
    atoms: int = 1

    target = staticmethod(_backup)

    def mean(self, outputs: Array, units: Units) -> Array:
        return outputs[..., 0, :] * units.value

    def loss(self, outputs: Array, target: Array, units: Units) -> tuple[Array, Array]:
        """The loss and the replay priority of each sample."""
        error = (outputs - target)[..., 0]
        if callable(self.penalty):
            loss = self.penalty(outputs[..., 0], target[..., 0])
        elif self.penalty == "huber":
            # As in DQN, where errors and rewards are both clipped to 1.
            loss = huber(error, units.reward / units.value)
        else:
            loss = 0.5 * error**2
        return loss, jnp.abs(error)


@dataclass(frozen=True)
class Quantile:
    """Evenly spaced quantiles of the return (Dabney, Rowland, Bellemare and Munos 2018)."""

    atoms: int

    target = staticmethod(_backup)

    def mean(self, outputs: Array, units: Units) -> Array:
        return outputs.mean(-2) * units.value

    def loss(self, outputs: Array, target: Array, units: Units) -> tuple[Array, Array]:
        levels = (jnp.arange(self.atoms) + 0.5) / self.atoms
        width = QUANTILE_SMOOTHING * units.reward / units.value
        error = target[..., :, None] - outputs[..., None, :]
        tilted = jnp.where(error < 0, 1 - levels, levels) * huber(error, width) / width
        loss = tilted.mean((-2, -1))
        return loss, loss


@dataclass(frozen=True)
class Categorical:
    """Logits over evenly spaced returns (Bellemare, Dabney and Munos 2017)."""

    atoms: int

    def support(self, units: Units) -> Array:
        return units.low + (units.high - units.low) * jnp.arange(self.atoms) / (self.atoms - 1)

    def mean(self, outputs: Array, units: Units) -> Array:
        return (jax.nn.softmax(outputs, -2) * self.support(units)[:, None]).sum(-2)

    def target(
        self, reward: Array, discount: Array, outputs: Array, policy: Array, units: Units
    ) -> Array:
        mass = (jax.nn.softmax(outputs, -2) * policy[..., None, :]).sum(-1)
        # A terminal state may have no legal action, and so no mass to move onto the reward.
        mass = jnp.where(discount[..., None] == 0, 1 / self.atoms, mass)
        moved = reward[..., None] + discount[..., None] * self.support(units)
        position = jnp.clip((moved - units.low) / (units.high - units.low), 0, 1) * (self.atoms - 1)
        share = jnp.maximum(1 - jnp.abs(position[..., None] - jnp.arange(self.atoms)), 0)
        return jnp.einsum("...j,...jk->...k", mass, share)

    def loss(self, outputs: Array, target: Array, units: Units) -> tuple[Array, Array]:
        """The Kullback-Leibler divergence, which is Rainbow's priority too."""
        logs = jnp.log(jnp.maximum(target, 1e-30)) - jax.nn.log_softmax(outputs)
        divergence = (target * logs).sum(-1)
        return divergence, jnp.abs(divergence)


ValueKind: TypeAlias = Scalar | Quantile | Categorical


def value_kind(name: str, atoms: int, penalty: str | Loss = "squared") -> ValueKind:
    if name == "scalar":
        return Scalar(penalty)
    return Categorical(atoms) if name == "categorical" else Quantile(atoms)
