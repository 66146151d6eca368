"""Lets each part of a factored action depend on the parts that were chosen before it."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Self

import equinox as eqx
import numpy as np

from qwell.parts.layers import Linear

if TYPE_CHECKING:
    from jaxtyping import ArrayLike, Float

    from qwell.maths.action_parts import ActionParts


class Autoregressive(eqx.Module):
    """Adds to each part's values a small network of the state and of the earlier parts' levels.

    Its hidden layer is the sum of the state's `context`, the part's `position`, and the
    `embedding` of each level so far. `q_functions/factored.py` runs it.
    """

    size: int = 64
    context: Linear | None = None
    position: Float[ArrayLike, "parts size"] | None = None
    embedding: Float[ArrayLike, "size levels"] | None = None
    output: Float[ArrayLike, "size levels"] | None = None

    def build(self, features: int, parts: ActionParts, rng: np.random.Generator) -> Self:
        count, shape = len(parts.sizes), (self.size, parts.count)
        return replace(
            self,
            context=Linear.random(features, self.size, rng),
            position=rng.uniform(-0.5, 0.5, (count, self.size)),
            embedding=rng.uniform(-(count**-0.5), count**-0.5, shape),
            output=rng.uniform(-1e-3, 1e-3, shape),
        )
