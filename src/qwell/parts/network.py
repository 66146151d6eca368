"""A network: an encoder, perhaps a recurrent core, and a head."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from qwell.parts.cores import Core
from qwell.parts.coupling import Autoregressive
from qwell.parts.declaring import require_shape
from qwell.parts.encoders import MLP, Encoder, Inputs, InputShapes
from qwell.parts.heads import Head
from qwell.parts.layers import Linear, NoisyLinear

if TYPE_CHECKING:
    from jaxtyping import Array, Bool, Float

    from qwell.maths.action_parts import ActionParts

NOISE_START = 0.5  # σ₀ of Fortunato et al. 2018


def _is_linear(node: object) -> bool:
    return isinstance(node, Linear)


class Network(eqx.Module):
    """With a core, the head sees both the core's output and the encoder's."""

    encoder: Encoder = eqx.field(default_factory=MLP)
    core: Core | None = None
    head: Head = eqx.field(default_factory=Head)
    sigmas: tuple[Linear, ...] = ()  # the noise's scale for each of `linear_layers`, if noisy
    coupling: Autoregressive | None = None  # used only where actions are factored

    def build(
        self,
        shapes: InputShapes,
        actions: int,
        atoms: int,
        rng: np.random.Generator,
        *,
        core_context: int = 0,
        head_context: int = 0,
        parts: ActionParts | None = None,
    ) -> Self:
        """A copy with weights. The contexts are the widths of what `unroll` is given."""
        encoder = self.encoder.build(shapes, rng)
        features = encoder.size(shapes)
        core = None
        if self.core is not None:
            core = self.core.build(features + core_context, rng)
            features += core.size + head_context
        head = self.head.build(features, actions, atoms, rng)
        coupling = None
        if self.coupling is not None and parts is not None and parts.is_factored:
            coupling = self.coupling.build(features, parts, rng)
        return replace(self, encoder=encoder, core=core, head=head, coupling=coupling)

    def __call__(self, inputs: Inputs) -> Float[Array, "batch actions atoms"]:
        return self.decode(self.encode(inputs))

    @property
    def context_size(self) -> int:
        return self.coupling.size if self.coupling else 0

    def decode(self, features: Float[Array, "batch features"]) -> Float[Array, "batch _ atoms"]:
        """The head's outputs for each action, and after them any context for the coupling."""
        outputs = self.head(features)
        if self.coupling is None or self.coupling.context is None:
            return outputs
        return jnp.concatenate([outputs, self.coupling.context(features)[..., None]], 1)

    def encode(self, inputs: Inputs) -> Float[Array, "batch features"]:
        features = self.encoder(inputs)
        images = tuple(image.shape[1:] for image in inputs.images)
        shapes = InputShapes(images, 0 if inputs.vector is None else inputs.vector.shape[1])  # type: ignore[arg-type]
        batch = jax.tree.leaves(inputs)[0].shape[0]
        require_shape(self.encoder, "features", features, (batch, self.encoder.size(shapes)))
        return features

    def unroll(
        self,
        inputs: Inputs,
        core_context: Float[Array, "time*batch _"],
        head_context: Float[Array, "time*batch _"],
        state: Float[Array, "batch state"],
        is_first: Bool[Array, "time batch"],
    ) -> tuple[Float[Array, "time*batch actions atoms"], Float[Array, "time batch state"]]:
        """The outputs, and the core's state after each step."""
        assert self.core is not None
        features = self.encode(inputs)
        states = self.core(jnp.concatenate([features, core_context], -1), state, is_first)
        memory = states[0].reshape(-1, self.core.size)
        outputs = self.decode(jnp.concatenate([memory, features, head_context], -1))
        return outputs, jnp.concatenate(states, -1)

    @property
    def linear_layers(self) -> list[Linear]:
        """Those of the encoder and the head, which noisy networks perturb."""
        nodes = jax.tree.leaves((self.encoder, self.head), is_leaf=_is_linear)
        return list(filter(_is_linear, nodes))

    def with_sigmas(self) -> Self:
        def initial(layer: Linear) -> Linear:
            sigma = NOISE_START * np.shape(layer.weight)[0] ** -0.5
            return jax.tree.map(lambda x: np.broadcast_to(sigma, x.shape), layer)

        return replace(self, sigmas=tuple(map(initial, self.linear_layers)))

    @property
    def noise_sizes(self) -> list[int]:
        return [size for sigma in self.sigmas for size in np.shape(sigma.weight)]

    def with_noise(self, noise: Float[Array, "*batch noise"]) -> Self:
        factors = jax.lax.split(noise, self.noise_sizes, noise.ndim - 1)
        noises = zip(self.sigmas, factors[::2], factors[1::2], strict=True)
        encoder, head = jax.tree.map(
            lambda node: NoisyLinear(node, *next(noises)) if _is_linear(node) else node,
            (self.encoder, self.head),
            is_leaf=_is_linear,
        )
        return replace(self, encoder=encoder, head=head)
