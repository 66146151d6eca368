"""The Q-function of the deep agents: encode the observation, run a network, read its outputs."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Protocol

import numpy as np

from qwell.maths.values import Units, ValueKind, value_kind
from qwell.models.convolutions import Convolutions
from qwell.models.mlp import Mlp, unflatten
from qwell.models.senses import Frames, Senses
from qwell.types import Array, Cue, Parameters, Picture


def shifted(parts: Sequence[slice], offset: int) -> list[slice]:
    return [slice(part.start + offset, part.stop + offset) for part in parts]


class Head(Protocol):
    """The layers after any convolutions, with their weights as one flat vector."""

    @property
    def noise_size(self) -> int: ...

    @property
    def shapes(self) -> list[tuple[int, ...]]: ...

    @property
    def output_weights(self) -> list[slice]:
        """The weights that the outputs are proportional to, if there are any."""

    def initial_weights(self, rng: np.random.Generator) -> Array: ...

    def tree(self, weights: Array) -> Any:
        """The flat weights in their layers' shapes."""

    def __call__(self, weights: Array, inputs: Array, noise: Array | None = None) -> Array: ...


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
    network: Callable[..., Any] | None = None
    pictures: tuple[tuple[int, ...], ...] = ()
    convolutions: str = "none"
    stack: int = 1
    rescaled: float = 0.0

    @property
    def has_user_code(self) -> bool:
        return self.network is not None

    @cached_property
    def reading(self) -> ValueKind:
        return value_kind(self.kind, self.atoms, rescaled=self.rescaled)

    @cached_property
    def senses(self) -> Senses:
        return Senses(self.categories, tuple(Picture(*each) for each in self.pictures), self.stack)

    @cached_property
    def eyes(self) -> Convolutions:
        inputs = (self.senses.picture_shapes, self.senses.numbers)
        return Convolutions(*inputs, self.convolutions, self.layer_norm)

    @cached_property
    def body(self) -> Head:
        inputs, atoms = self.eyes.outputs, self.reading.atoms
        if self.network is None:
            parts = (self.dueling, self.layer_norm, self.noisy)
            return Mlp(inputs, self.hidden, self.actions, atoms, *parts)
        from qwell.models.custom import CustomNetwork  # Equinox takes 0.1 s to import

        return CustomNetwork(self.network, inputs, self.actions, atoms)

    @property
    def carry_size(self) -> int:
        """The numbers that pass from one step to the next."""
        return (self.stack - 1) * len(self.categories)

    @property
    def weight_count(self) -> int:
        return sum(map(math.prod, [*self.eyes.shapes, *self.body.shapes]))

    def initial_weights(self, rng: np.random.Generator) -> Array:
        return np.concatenate([self.eyes.initial_weights(rng), self.body.initial_weights(rng)])

    @property
    def output_weights(self) -> list[slice]:
        """The last layer's, among all the weights. Empty for a network that ends otherwise."""
        return shifted(self.body.output_weights, sum(map(math.prod, self.eyes.shapes)))

    @property
    def output_bias(self) -> slice:
        end = self.output_weights[0].stop
        return slice(end - math.prod(self.body.shapes[-1]), end)

    @property
    def reward_weights(self) -> list[slice]:
        """Those that take the last reward as an input."""
        return []

    def divide(self, weights: Array) -> Sequence[Array]:
        """The convolutions' weights, and the body's."""
        size = sum(map(math.prod, self.eyes.shapes))
        return unflatten(weights, [(size,), (len(weights) - size,)]) if size else (None, weights)

    def tree(self, weights: Array) -> Any:
        early, late = self.divide(weights)
        tree = self.body.tree(late)
        return tree if early is None else [*unflatten(early, self.eyes.shapes), *tree]

    def outputs(
        self, parameters: Parameters, observation: Array | Frames, noise: Array | None = None
    ) -> Array:
        """[..., actions, atoms]. A plain row is taken as the first of its episode."""
        frames = observation if isinstance(observation, tuple) else self.senses.alone(observation)
        early, late = self.divide(parameters["weights"])
        outputs = self.body(late, self.eyes(early, self.senses.encode(parameters, frames)), noise)
        return outputs.reshape(*frames[0].shape[:-2], *outputs.shape[1:])

    def __call__(
        self, parameters: Parameters, observation: Array | Frames, noise: Array | None = None
    ) -> Array:
        outputs = self.outputs(parameters, observation, noise)
        return self.reading.mean(outputs, Units(*parameters["units"]))

    def features_and_values(self, parameters: Parameters, rows: Array) -> tuple[Array, Array]:
        """The built-in network's last hidden layer, and the values that it makes of that."""
        assert isinstance(self.body, Mlp)
        early, late = self.divide(parameters["weights"])
        inputs = self.eyes(early, self.senses.encode(parameters, self.senses.alone(rows)))
        features, outputs = self.body.features_and_outputs(late, inputs)
        return features, self.reading.mean(outputs, Units(*parameters["units"]))

    def step(
        self, parameters: Parameters, row: Array, cue: Cue, carry: Array, noise: Array | None
    ) -> tuple[Array, Array]:
        """The values in mid-episode, and the next carry."""
        frames, carry = self.senses.push(carry, row, cue.begun)
        return self(parameters, frames, noise), carry
