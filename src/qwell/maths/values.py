"""Kinds of value: what a network's outputs mean, what they should be, and the loss between.

Outputs are [..., actions, atoms], and those of one action [..., atoms]. Rewards and means are in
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
RESCALING_SLOPE = 1e-3


class Units(NamedTuple):
    value: Array  # the return that a network output of 1 stands for
    reward: Array  # the largest reward's size
    low: Array  # the ends of a categorical support
    high: Array


def huber(error: Array, width: Array) -> Array:
    """½ error² within `width`, and a straight line beyond."""
    inner = jax.lax.stop_gradient(jnp.clip(error, -width, width))
    return inner * (error - 0.5 * inner)


def squash(x: Array) -> Array:
    """h(x) = sign(x) (√(|x| + 1) − 1) + εx (Pohlen et al. 2018)."""
    return x / (jnp.sqrt(jnp.abs(x) + 1) + 1) + RESCALING_SLOPE * x


def unsquash(y: Array) -> Array:
    """h⁻¹, in a form that subtracts no near-equal numbers."""
    slope = 1 + 2 * RESCALING_SLOPE
    excess = 2 * y / (slope + jnp.sqrt(slope**2 + 4 * RESCALING_SLOPE * jnp.abs(y)))
    return excess * (jnp.abs(excess) + 2)


def _backup(reward: Array, discount: Array, outputs: Array, policy: Array, units: Units) -> Array:
    next_outputs = (outputs * policy[..., None]).sum(-2)
    return (reward / units.value)[..., None] + discount[..., None] * next_outputs


@dataclass(frozen=True)
class Scalar:
    """One expected return for each action."""

    penalty: str | Loss = "squared"
    rescaled: float = 0.0  # k, for outputs of k h(value / k); 0 for the values themselves
    huber_width: float | None = None
    atoms: int = 1

    def target(
        self, reward: Array, discount: Array, outputs: Array, policy: Array, units: Units
    ) -> Array:
        plain = self._through(unsquash, outputs)
        return self._through(squash, _backup(reward, discount, plain, policy, units))

    def _through(self, h: Callable[[Array], Array], x: Array) -> Array:
        return self.rescaled * h(x / self.rescaled) if self.rescaled else x

    def mean(self, outputs: Array, units: Units) -> Array:
        return self._through(unsquash, outputs)[..., 0] * units.value

    def output_for(self, value: Array, units: Units) -> Array:
        return self._through(squash, (value / units.value)[..., None])

    def loss(self, outputs: Array, target: Array, units: Units) -> tuple[Array, Array]:
        """The loss and the replay priority of each sample."""
        error = (outputs - target)[..., 0]
        if callable(self.penalty):
            loss = self.penalty(outputs[..., 0], target[..., 0])
        elif self.penalty == "huber":
            # Any narrower, and rare large errors such as a fall go unheard: values drift upwards.
            width = self.huber_width or jnp.maximum(units.reward, (units.high - units.low) / 2)
            loss = huber(error, width / units.value)
        else:
            loss = 0.5 * error**2
        return loss, jnp.abs(error)


@dataclass(frozen=True)
class Quantile:
    """Evenly spaced quantiles of the return (Dabney, Rowland, Bellemare and Munos 2018)."""

    atoms: int

    target = staticmethod(_backup)

    def mean(self, outputs: Array, units: Units) -> Array:
        return outputs.mean(-1) * units.value

    def loss(self, outputs: Array, target: Array, units: Units) -> tuple[Array, Array]:
        levels = (jnp.arange(self.atoms, dtype=jnp.float32) + 0.5) / self.atoms
        width = QUANTILE_SMOOTHING * units.reward / units.value
        error = jax.lax.stop_gradient(target[..., :, None] - outputs[..., None, :])
        tilt = jnp.where(error < 0, 1 - levels, levels) / (width * self.atoms**2)
        # Loss and slope in one pass over the pairs; autodiff would store several arrays of them.
        terms = (tilt * huber(error, width), -tilt * jnp.clip(error, -width, width))
        zero = jnp.zeros((), error.dtype)
        loss, slope = jax.lax.reduce(
            terms, (zero, zero), lambda a, b: (a[0] + b[0], a[1] + b[1]), [error.ndim - 2]
        )
        loss = (loss + slope * (outputs - jax.lax.stop_gradient(outputs))).sum(-1)
        return loss, loss


@dataclass(frozen=True)
class Categorical:
    """Logits over evenly spaced returns (Bellemare, Dabney and Munos 2017)."""

    atoms: int

    def support(self, units: Units) -> Array:
        atoms = jnp.arange(self.atoms, dtype=jnp.float32)
        return units.low + (units.high - units.low) * atoms / (self.atoms - 1)

    def mean(self, outputs: Array, units: Units) -> Array:
        return (jax.nn.softmax(outputs) * self.support(units)).sum(-1)

    def target(
        self, reward: Array, discount: Array, outputs: Array, policy: Array, units: Units
    ) -> Array:
        mass = (jax.nn.softmax(outputs) * policy[..., None]).sum(-2)
        # A terminal state may have no legal action, and so no mass to move onto the reward.
        mass = jnp.where(discount[..., None] == 0, 1 / self.atoms, mass)
        moved = reward[..., None] + discount[..., None] * self.support(units)
        position = jnp.clip((moved - units.low) / (units.high - units.low), 0, 1) * (self.atoms - 1)
        below = jnp.minimum(position.astype(jnp.int32), self.atoms - 2)
        upper = mass * (position - below)
        cell = (
            below.reshape(-1, self.atoms) + jnp.arange(0, mass.size, self.atoms)[:, None]
        ).ravel()
        projected = jnp.zeros(mass.size, mass.dtype)
        for place, share in ((cell, mass - upper), (cell + 1, upper)):
            projected = projected.at[place].add(share.ravel(), wrap_negative_indices=False)
        return projected.reshape(mass.shape)

    def loss(self, outputs: Array, target: Array, units: Units) -> tuple[Array, Array]:
        """The Kullback-Leibler divergence, which is Rainbow's priority too."""
        logs = jnp.log(jnp.maximum(target, 1e-30)) - jax.nn.log_softmax(outputs)
        divergence = (target * logs).sum(-1)
        return divergence, jnp.abs(divergence)


ValueKind: TypeAlias = Scalar | Quantile | Categorical


def value_kind(
    name: str,
    atoms: int,
    penalty: str | Loss = "squared",
    rescaled: float = 0.0,
    huber_width: float | None = None,
) -> ValueKind:
    if name == "scalar":
        return Scalar(penalty, rescaled, huber_width)
    return Categorical(atoms) if name == "categorical" else Quantile(atoms)
