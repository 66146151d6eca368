"""A Q-function with an LSTM, for one policy or for a family that explores by degrees."""

import dataclasses
import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np

from qwell.maths import novelty
from qwell.maths.values import Units
from qwell.models.mlp import Mlp, activate, product, unflatten
from qwell.models.network import NetworkQ, shifted
from qwell.models.senses import Frames
from qwell.types import Array, Cue, Parameters

LONGEST_MEMORY = 100  # steps that the slowest unit starts out remembering for
NOVEL_REWARD = 30.0  # about what a new state earns; values that hold such rewards are scaled by it
DISTILLED = 128  # outputs of the random network
NO_REWARDS = np.array([3e38, -3e38], np.float32)


def _linear(inputs: int, outputs: int) -> Mlp:
    return Mlp(inputs, (), outputs, 1, False, False, False)


@dataclass(frozen=True)
class RecurrentQ(NetworkQ):
    """Convolutions, a layer, the LSTM, and then the other layers, which also see past the LSTM.

    With `split`, a second such network holds the values of the intrinsic reward. The parameter
    `rewards` has the least and the most that the network was told of in training. Only in
    training, a family also has `predictor`, `predicted` and `surprises`, for lifelong novelty.
    """

    tag: ClassVar[str] = "recurrent"

    memory: int = 64
    betas: tuple[float, ...] = (0.0,)  # each member's weight on the intrinsic reward
    split: bool = False

    @property
    def networks(self) -> int:
        return 1 + self.split

    @property
    def core_size(self) -> int:
        return 2 * self.memory * self.networks

    @property
    def carry_size(self) -> int:
        return super().carry_size + self.core_size

    @cached_property
    def _front(self) -> tuple[Mlp, Mlp]:
        """The layer before the LSTM, and the LSTM's weights on its inputs."""
        inputs = self.hidden[0] + self.actions + 2 + len(self.betas)
        return _linear(self.eyes.outputs, self.hidden[0]), _linear(inputs, 4 * self.memory)

    @cached_property
    def body(self) -> Mlp:
        inputs = self.memory + self.hidden[0] + len(self.betas)
        return Mlp(inputs, self.hidden[1:], self.actions, 1, self.dueling, self.layer_norm, False)

    @cached_property
    def _shapes(self) -> list[list[tuple[int, ...]]]:
        layer, gates = (part.shapes for part in self._front)
        return [self.eyes.shapes, layer, gates, [(self.memory, 4 * self.memory)], self.body.shapes]

    @property
    def weight_count(self) -> int:
        return self.networks * sum(math.prod(shape) for part in self._shapes for shape in part)

    @cached_property
    def _sizes(self) -> list[int]:
        return [sum(map(math.prod, part)) for part in self._shapes]

    @property
    def output_weights(self) -> list[slice]:
        """Of the first network alone: the intrinsic reward is paid in the current unit."""
        return shifted(self.body.output_weights, sum(self._sizes[:-1]))

    @property
    def reward_weights(self) -> list[slice]:
        row, gates = self.hidden[0] + self.actions, 4 * self.memory
        first = sum(self._sizes[:2]) + row * gates
        starts = (first + index * sum(self._sizes) for index in range(self.networks))
        return [slice(start, start + gates) for start in starts]

    def initial_weights(self, rng: np.random.Generator) -> Array:
        parts = []
        for _ in range(self.networks):
            early = [part.initial_weights(rng) for part in (self.eyes, *self._front)]
            # Units start with a spread of time scales (Tallec and Ollivier 2018).
            keeping = rng.uniform(0, math.log(LONGEST_MEMORY), self.memory)
            early[-1][-4 * self.memory : -2 * self.memory] = np.concatenate([-keeping / 2, keeping])
            loop = rng.uniform(-1, 1, 4 * self.memory**2) * self.memory**-0.5
            parts += [*early, loop, self.body.initial_weights(rng)]
        return np.concatenate(parts, dtype=np.float32)

    def tree(self, weights: Array) -> Any:
        return unflatten(
            weights, [shape for part in self._shapes for shape in part] * self.networks
        )

    def unroll(
        self, parameters: Parameters, frames: Frames, cue: Cue, core: Array
    ) -> tuple[Array, Array]:
        """Outputs [time, n, actions, networks] and the state after each step, from `core`."""
        inputs, begun = self.senses.encode(parameters, frames), cue.begun[..., None]
        reward = jnp.clip(cue.reward / Units(*parameters["units"]).reward, -1, 1)[..., None]
        action = cue.action[..., None] == np.arange(self.actions, dtype=np.float32)
        member = cue.member[..., None] == np.arange(len(self.betas), dtype=np.float32)
        # Told how new a state is, a curious member can expect more that is new beyond it.
        new = (
            (cue.member > 0) * (self.lifelong(parameters, frames) - 1)
            if "predictor" in parameters
            else 0 * cue.member
        )
        told = jnp.concatenate([begun * action, begun * reward, new[..., None], member], -1)
        sizes = [(size,) for size in self._sizes]
        weights = unflatten(parameters["weights"], sizes * self.networks)
        results = [
            self._run(weights[index * len(sizes) :][: len(sizes)], inputs, told, begun, state)
            for index, state in enumerate(jnp.split(core, self.networks, -1))
        ]
        outputs, cores = (jnp.concatenate(each, -1) for each in zip(*results, strict=True))
        return outputs, cores

    def _run(
        self, weights: Any, inputs: list[Array], told: Array, begun: Array, state: Array
    ) -> tuple[Array, Array]:
        (early, first, gating, loop, late), (layer, gates) = weights, self._front
        shape, told = told.shape[:2], told.reshape(-1, told.shape[-1])
        features = activate(layer(first, self.eyes(early, inputs))[..., 0], self.layer_norm)
        drive = gates(gating, jnp.concatenate([features, told], -1)).reshape(*shape, -1)
        loop = loop.reshape(self.memory, -1)

        def cell(state: Any, row: tuple[Array, Array]) -> Any:
            # Not a product, which would carry a NaN into the next episode.
            output, kept = (jnp.where(row[1] > 0, part, 0) for part in state)
            opened, keep, new, shown = jnp.split(row[0] + product(output, loop), 4, -1)
            kept = jax.nn.sigmoid(keep) * kept + jax.nn.sigmoid(opened) * jnp.tanh(new)
            state = (jax.nn.sigmoid(shown) * jnp.tanh(kept), kept)
            return state, state

        state = tuple(jnp.split(state, 2, -1))
        if shape[0] == 1:  # ONNX export has no loops
            states = [part[None] for part in cell(state, (drive[0], begun[0]))[0]]
        else:
            states = jax.lax.scan(cell, state, (drive, begun))[1]
        seen = [states[0].reshape(-1, self.memory), features, told[:, -len(self.betas) :]]
        outputs = self.body(late, jnp.concatenate(seen, -1))
        return outputs.reshape(*shape, self.actions, 1), jnp.concatenate(states, -1)

    def tower(self, outputs: int) -> NetworkQ:
        """A network that sees one frame, through the same convolutions and first layer."""
        plain = {field.name: getattr(self, field.name) for field in dataclasses.fields(NetworkQ)}
        plain |= {"dueling": False, "layer_norm": False, "stack": 1, "hidden": self.hidden[:1]}
        plain["actions"] = outputs
        return NetworkQ(**plain)

    def surprise(self, parameters: Parameters, frames: Frames) -> Array:
        """A predictor's error on a random network, at the latest frame (Burda et al. 2019)."""
        latest = tuple(part[..., -1:, :] for part in frames)
        guess, truth = (
            self.tower(DISTILLED).outputs(parameters | {"weights": parameters[name]}, latest)
            for name in ("predictor", "predicted")
        )
        return ((guess - truth) ** 2).sum((-1, -2))

    def lifelong(self, parameters: Parameters, frames: Frames) -> Array:
        moments = novelty.Moments(*parameters["surprises"])
        return novelty.lifelong_factors(moments, self.surprise(parameters, frames))

    def beta(self, member: Array) -> Array:
        return jnp.asarray(self.betas, jnp.float32)[member.astype(jnp.int32)]

    def units(self, parameters: Parameters, member: Array) -> Units:
        """With a `value` of [..., networks], since intrinsic returns are far the larger."""
        units = Units(*parameters["units"])
        if self.split:
            gain = jnp.broadcast_to(np.array([1, NOVEL_REWARD], np.float32), (*member.shape, 2))
        else:
            gain = 1 + NOVEL_REWARD * self.beta(member)[..., None]
        return units._replace(value=units.value * gain)

    def returns(self, parameters: Parameters, outputs: Array, member: Array) -> Array:
        """What each network expects of each action, in the environment's units."""
        return self.reading.mean(outputs[..., None], self.units(parameters, member[..., None]))

    def blend(self, returns: Array, member: Array) -> Array:
        """The values that a member acts on."""
        if not self.split:
            return returns[..., 0]
        return returns[..., 0] + self.beta(member)[..., None] * returns[..., 1]

    def step(
        self, parameters: Parameters, row: Array, cue: Cue, carry: Array, noise: Array | None
    ) -> tuple[Array, Array]:
        frames, kept = self.senses.push(carry[:, : -self.core_size], row, cue.begun)
        frames, told = jax.tree.map(lambda x: x[None], (frames, cue))
        outputs, core = self.unroll(parameters, frames, told, carry[:, -self.core_size :])
        values = self.blend(self.returns(parameters, outputs[0], cue.member), cue.member)
        return values, jnp.concatenate([kept, core[0]], -1)

    def __call__(
        self, parameters: Parameters, observation: Array, noise: Array | None = None
    ) -> Array:
        zeros = jnp.zeros((len(observation), self.carry_size), jnp.float32)
        return self.step(parameters, observation, Cue(*[zeros[:, 0]] * 4), zeros, None)[0]
