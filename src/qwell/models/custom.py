"""A user's Equinox network, behind the same interface as the built-in one."""

import inspect
import math
from collections.abc import Callable
from functools import cached_property
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from qwell.errors import InputError
from qwell.models.mlp import unflatten
from qwell.system import programs
from qwell.types import Array

MOST_OUTPUT_ARRAYS = 6


def _is_required(argument: inspect.Parameter) -> bool:
    positional = argument.kind in (argument.POSITIONAL_ONLY, argument.POSITIONAL_OR_KEYWORD)
    return positional and argument.default is argument.empty


class CustomNetwork:
    """Made by `build(inputs, outputs, key)`, and called on one sample at a time.

    A module that takes one argument gives every action's outputs. One that takes two also gets
    a one-hot action, and gives that action's.
    """

    noise_size = 0

    def __init__(self, build: Callable[..., Any], inputs: int, actions: int, atoms: int) -> None:
        self.actions, self.atoms = actions, atoms
        self._build = lambda seed: build(inputs, actions * atoms, jax.random.key(seed))
        try:
            module = self._build(0)
            arguments = inspect.signature(module.__call__).parameters.values()
        except (TypeError, AttributeError) as error:
            raise InputError(
                f"network must be called as network(inputs, outputs, key) and return an Equinox "
                f"module: {error}"
            ) from error
        self._inputs, self._takes_action = inputs, sum(map(_is_required, arguments)) == 2
        trained, self._fixed = eqx.partition(module, eqx.is_inexact_array)
        leaves, self._structure = jax.tree.flatten(trained)
        self.shapes = [leaf.shape for leaf in leaves]
        given = jax.eval_shape(lambda x: self._one_sample(module, x), np.zeros(inputs, np.float32))
        if given.size != actions * atoms:
            raise InputError(
                f"The network gives {given.size} outputs for {actions} actions, but must give "
                f"{actions * atoms}. Size its last layer from the `outputs` argument."
            )

    def initial_weights(self, rng: np.random.Generator) -> Array:
        trained = eqx.filter(self._build(rng.integers(2**31)), eqx.is_inexact_array)
        return np.concatenate([np.ravel(x) for x in jax.tree.leaves(trained)], dtype=np.float32)

    @cached_property
    def output_weights(self) -> list[slice]:
        """Found by trial: the fewest last arrays whose doubling doubles the outputs."""
        rng, sizes = np.random.default_rng(0), [math.prod(shape) for shape in self.shapes]
        weights = rng.uniform(-0.5, 0.5, sum(sizes)).astype(np.float32)
        inputs, call = rng.standard_normal((4, self._inputs), np.float32), programs.jit(self)
        outputs = np.asarray(call(weights, inputs))
        for count in range(1, MOST_OUTPUT_ARRAYS + 1):
            part, doubled = slice(sum(sizes[:-count]), len(weights)), weights.copy()
            doubled[part] *= 2
            if outputs.any() and np.allclose(call(doubled, inputs), 2 * outputs, 1e-3, 0):
                return [part]
        return []

    def tree(self, weights: Array) -> Any:
        return jax.tree.unflatten(self._structure, unflatten(weights, self.shapes))

    def __call__(self, weights: Array, inputs: Array, noise: Array | None = None) -> Array:
        module = eqx.combine(self.tree(weights), self._fixed)
        outputs = jax.vmap(lambda x: self._one_sample(module, x))(inputs)
        return outputs.reshape(-1, self.actions, self.atoms).astype(jnp.float32)

    def _one_sample(self, module: Any, inputs: Array) -> Array:
        if self._takes_action:
            return jax.vmap(lambda action: module(inputs, action))(
                jnp.eye(self.actions, dtype=inputs.dtype)
            )
        return module(inputs)
