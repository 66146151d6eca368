"""A memory with no weights: summaries of the episode so far, given as further inputs.

The network stays feed-forward and replay holds single steps, so it costs little more than none.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from qwell.maths.action_parts import ActionParts
from qwell.parts.declaring import setting
from qwell.parts.layers import one_hot
from qwell.types import input_width

if TYPE_CHECKING:
    from jaxtyping import Array, Bool, Float, PyTree

    from qwell.types import Trajectory

    Rows = Float[Array, "env _"]

RECENT_STEPS = 5
TRACE_DECAYS = (0.7, 0.9, 0.97)
SUM_DECAY = 0.999  # keeps a sum finite in a task with no end


class Signals(NamedTuple):
    """What one step adds to the history."""

    observation: Rows  # one-hot where it is a category, and less its usual value
    action: Rows  # the last one, one-hot; zeros as an episode starts
    reward: Rows  # the last one, in the column of the action that earned it
    is_first: Bool[Array, "env 1"]

    @property
    def both(self) -> Rows:
        return _join(self.observation, self.action)


def _join(*columns: Rows) -> Rows:
    return jnp.concatenate(columns, -1)


def _columns(decays: tuple[float, ...], width: int) -> Array:
    return jnp.asarray(np.repeat(decays, width).astype(np.float32))


def _change(kept: Rows, now: Signals) -> Rows:
    previous = kept[:, : now.observation.shape[1]]
    change = jnp.where(now.is_first, 0, now.observation - previous)
    return _join(now.observation, change, now.action)


def _recent(kept: Rows, now: Signals) -> Rows:
    return _join(now.both, kept[:, : -now.both.shape[1]])


def _first(kept: Rows, now: Signals) -> Rows:
    return jnp.where(now.is_first, now.observation, kept)


def _latest(kept: Rows, now: Signals) -> Rows:
    return jnp.where(now.observation == 0, kept, now.observation)


def _sum(kept: Rows, now: Signals) -> Rows:
    return SUM_DECAY * kept + now.both


def _traces(kept: Rows, now: Signals) -> Rows:
    """Exponential moving averages (memory traces; Eberhard et al. 2025)."""
    decays = _columns(TRACE_DECAYS, now.both.shape[1])
    return decays * kept + (1 - decays) * _join(*[now.both] * len(TRACE_DECAYS))


def _products(kept: Rows, now: Signals) -> Rows:
    """Sums of products, for evidence that lies in a spread or in a correlation."""
    first, second = np.triu_indices(now.observation.shape[1])
    return SUM_DECAY * kept + now.observation[:, first] * now.observation[:, second]


def _rewards(kept: Rows, now: Signals) -> Rows:
    paid = _join(now.reward, now.action)
    decays = _columns((0, TRACE_DECAYS[1], SUM_DECAY), paid.shape[1])
    return decays * kept + _join(paid, paid, paid)


class Summary(NamedTuple):
    update: Callable[[Rows, Signals], Rows]
    per_value: int  # its width, for each observed value
    per_action: int
    per_pair: int = 0  # of observed values, a value with itself included


SUMMARIES = {
    "first": Summary(_first, 1, 0),
    "latest": Summary(_latest, 1, 0),
    "sum": Summary(_sum, 1, 1),
    "change": Summary(_change, 2, 1),
    "traces": Summary(_traces, len(TRACE_DECAYS), len(TRACE_DECAYS)),
    "recent": Summary(_recent, RECENT_STEPS, RECENT_STEPS),
    "products": Summary(_products, 0, 0, 1),
    "rewards": Summary(_rewards, 0, 6),
}


@dataclass(frozen=True)
class History:
    """`summaries` names some of `SUMMARIES`. The other fields are filled in for the task."""

    summaries: tuple[str, ...] = setting("history", ("change", "sum"))
    categories: tuple[int, ...] = field(default=(), kw_only=True, repr=False)
    actions: int = field(default=0, kw_only=True, repr=False)
    part_sizes: tuple[int, ...] = field(default=(), kw_only=True, repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "summaries", tuple(self.summaries))

    @property
    def widths(self) -> list[int]:
        values = input_width(self.categories)
        chosen = (SUMMARIES[name] for name in self.summaries)
        pairs = values * (values + 1) // 2
        return [
            x.per_value * values + x.per_action * self.actions + x.per_pair * pairs for x in chosen
        ]

    @property
    def size(self) -> int:
        return sum(self.widths)

    def advance(
        self, kept: Rows, usual: Array, row: Rows, is_first: Array, action: Array, reward: Array
    ) -> Rows:
        """The summaries, once the last `action` and `reward` have led to `row`."""
        is_first = is_first[:, None]
        taken = ActionParts(self.part_sizes or (self.actions,)).one_hot(action)
        taken = jnp.where(is_first, 0, taken.astype(jnp.float32))
        observation = one_hot(self.categories, row, row - usual)
        now = Signals(observation, taken, taken * reward[:, None], is_first)
        each = jax.lax.split(jnp.where(is_first, 0, kept), self.widths, 1)
        pairs = zip(self.summaries, each, strict=True)
        return _join(*(SUMMARIES[name].update(old, now) for name, old in pairs))

    def appended(self, steps: Trajectory, usual: Array) -> Trajectory:
        """[time, env] steps, with the summaries after each of their observations."""

        def one_row(kept: Rows, step: Trajectory) -> PyTree:
            assert step.context is not None
            assert step.is_first is not None
            action, reward = step.context.last_action, step.context.last_reward
            now = self.advance(kept, usual, step.observation, step.is_first, action, reward)
            going_on = jnp.zeros_like(step.is_last)
            then = self.advance(
                now, usual, step.next_observation, going_on, step.action, step.reward
            )
            return now, (now, then)

        start: PyTree = jnp.asarray(steps.core_state)
        summaries: PyTree = jax.lax.scan(one_row, start, steps._replace(core_state=None))[1]
        now, then = summaries
        return steps._replace(
            observation=_join(steps.observation, now),
            next_observation=_join(steps.next_observation, then),
        )
