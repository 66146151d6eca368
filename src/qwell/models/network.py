"""The Q-function of the deep agents: encode the observation, run a network, read its outputs."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, Protocol

import jax.numpy as jnp
import numpy as np

from qwell.models.mlp import Mlp
from qwell.types import Array, Parameters
from qwell.values import Units, ValueKind, value_kind


class Network(Protocol):
    @property
    def noise_size(self) -> int: ...

    def initial_weights(self, rng: np.random.Generator) -> Array: ...

    def tree(self, weights: Array) -> Any:
        """The flat weights in their layers' shapes."""

    def __call__(self, weights: Array, inputs: Array, noise: Array | None = None) -> Array: ...


def input_width(categories: tuple[int, ...]) -> int:
    return sum(max(size, 1) for size in categories)


@dataclass(frozen=True)
class NetworkQ:
    """Parameters: `weights`, the inputs' `centre` and `spread`, and the four `units`."""

    tag: ClassVar[str] = "network"

    categories: tuple[int, ...]  # for each column, its one-hot width, or 0 for a number
    actions: int
    hidden: tuple[int, ...]
    dueling: bool
    layer_norm: bool
    noisy: bool
    kind: str
    atoms: int
    network: Callable[..., Any] | None = field(default=None, metadata={"user_code": True})

    @cached_property
    def reading(self) -> ValueKind:
        return value_kind(self.kind, self.atoms)

    @cached_property
    def body(self) -> Network:
        inputs, atoms = input_width(self.categories), self.reading.atoms
        if self.network is None:
            parts = (self.dueling, self.layer_norm, self.noisy)
            return Mlp(inputs, self.hidden, self.actions, atoms, *parts)
        from qwell.models.custom import CustomNetwork  # Equinox takes 0.1 s to import

        return CustomNetwork(self.network, inputs, self.actions, atoms)

    def encode(self, parameters: Parameters, observation: Array) -> Array:
        """Numbers are standardised and categories become one-hot, in the columns' order."""
        numbers = (observation - parameters["centre"]) / parameters["spread"]
        if not any(self.categories):
            return numbers
        sizes = np.array(self.categories)
        column = np.repeat(np.arange(len(sizes)), np.maximum(sizes, 1))
        level = np.concatenate([np.arange(max(size, 1)) for size in sizes])
        source = jnp.where(sizes > 0, observation, numbers)[..., column]
        return jnp.where(sizes[column] > 0, source == level, source)

    def outputs(
        self, parameters: Parameters, observation: Array, noise: Array | None = None
    ) -> Array:
        inputs = self.encode(parameters, observation)
        outputs = self.body(parameters["weights"], inputs.reshape(-1, inputs.shape[-1]), noise)
        return outputs.reshape(*inputs.shape[:-1], *outputs.shape[1:])

    def __call__(
        self, parameters: Parameters, observation: Array, noise: Array | None = None
    ) -> Array:
        outputs = self.outputs(parameters, observation, noise)
        return self.reading.mean(outputs, Units(*parameters["units"]))
