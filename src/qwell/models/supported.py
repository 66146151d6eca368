"""A network fitted to a log, which keeps to the actions that the log supports."""

from dataclasses import dataclass
from typing import ClassVar

import jax
import jax.numpy as jnp

from qwell.models.network import NetworkQ
from qwell.types import Array, Parameters

IMITATOR_HIDDEN = (64, 64)
# A gap under this, in the network's units, is within its error, so the log's habit decides.
TIE = 0.05


@dataclass(frozen=True)
class SupportedQ(NetworkQ):
    """The parameter `imitator` holds a second network, which predicts the logged action.

    As in discrete BCQ (Fujimoto et al. 2019), rarely logged actions are ruled out. That leaves
    the other values in the environment's units, which a conservative penalty would not.
    """

    tag: ClassVar[str] = "supported"

    support: float = 0.0  # the least probability that counts, as a share of a uniform one

    def logits(self, parameters: Parameters, observation: Array) -> Array:
        imitator = imitator_for(self.categories, self.actions)
        return imitator.outputs(parameters | {"weights": parameters["imitator"]}, observation)[
            ..., 0
        ]

    def supported(self, parameters: Parameters, observation: Array) -> Array:
        return jax.nn.softmax(self.logits(parameters, observation)) >= self.support / self.actions

    def __call__(
        self, parameters: Parameters, observation: Array, noise: Array | None = None
    ) -> Array:
        values = super().__call__(parameters, observation)
        supported = self.supported(parameters, observation)
        logged = jax.nn.softmax(self.logits(parameters, observation))
        values -= TIE * parameters["units"][0] * (logged.max(-1, keepdims=True) - logged)
        worst = jnp.where(supported, values, values.max(-1, keepdims=True)).min(-1, keepdims=True)
        return jnp.where(
            supported, values, jnp.minimum(values, worst - 0.1 * parameters["units"][0])
        )


def imitator_for(categories: tuple[int, ...], actions: int) -> NetworkQ:
    return NetworkQ(categories, actions, IMITATOR_HIDDEN, False, False, False, "scalar", 1)
