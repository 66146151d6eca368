"""The targets of the deep learner, put together from the parts in `qwell.targets`."""

from dataclasses import dataclass
from typing import Any

import jax

from qwell.maths import policies, targets
from qwell.maths.values import Scalar, Units
from qwell.models.network import NetworkQ
from qwell.replay import frames, ring
from qwell.types import Array, Parameters, Trajectory


@dataclass(frozen=True)
class TargetRule:
    """From a window of steps to what the first one's outputs should have been."""

    q: NetworkQ
    double: bool
    munchausen: bool
    trace_decay: float | None
    cut_traces: bool

    def _bootstrap(
        self, online: Parameters, old: Parameters, last: Trajectory, noise: Any, store: Any
    ) -> tuple[Array, Array, Array]:
        """The outputs at the next state, the policy over them, and the entropy bonus there."""
        units, reached = Units(*online["units"]), frames.fetch(store, last.next_observation)
        outputs = self.q.outputs(old, reached, noise[0])
        if "limits" in online and self.q.kind != "categorical":  # whose support bounds it already
            outputs = outputs.clip(*(online["limits"] / units.value))
        values = self.q.reading.mean(outputs, units)
        if self.munchausen:
            policy, entropy = targets.soft_policy(values / units.reward, last.next_mask)
            return outputs, policy, entropy * units.reward
        if self.double:
            values = self.q(online, reached, noise[1])
        return outputs, policies.greedy(values, last.next_mask), 0.0

    def _bonus(self, old: Parameters, steps: Trajectory, noise: Any, store: Any) -> Array:
        if not self.munchausen:
            return 0.0
        size = Units(*old["units"]).reward
        values = self.q(old, frames.fetch(store, steps.observation), noise[0])
        return size * targets.munchausen_bonus(values / size, steps.mask, steps.action)

    def lambda_targets(
        self,
        online: Parameters,
        old: Parameters,
        window: Trajectory,
        gamma: Array,
        noise: Any,
        store: Any = None,
    ) -> Array:
        """One for every row of the window."""
        units = Units(*online["units"])

        def worth(steps: Trajectory) -> Array:
            outputs, policy, entropy = self._bootstrap(online, old, steps, noise, store)
            return (self.q.reading.mean(outputs, units) * policy).sum(-1) + entropy

        # A row of pictures at a time stays in the cache.
        next_value = jax.lax.map(worth, window) if self.q.pictures else worth(window)
        trace = self.trace_decay * targets.continues(window, self.cut_traces)
        discount = targets.discounts(window, gamma)
        returns = targets.lambda_returns(window.reward, discount, next_value, trace)
        return Scalar(rescaled=self.q.rescaled).output_for(
            returns + self._bonus(old, window, noise, store), units
        )

    def at_slots(
        self,
        online: Parameters,
        old: Parameters,
        stored: Trajectory,
        slots: Array,
        length: int,
        gamma: Array,
        noise: Any,
        store: Any = None,
    ) -> Array:
        window = ring.windows(stored, slots, length)
        if self.trace_decay is not None:
            return self.lambda_targets(online, old, window, gamma, noise, store)[0]
        runs_on = targets.continues(window, self.cut_traces)
        jump = targets.n_step(window.reward, targets.discounts(window, gamma), runs_on)
        last = ring.read(stored, slots, jump.last)
        outputs, policy, entropy = self._bootstrap(online, old, last, noise, store)
        bonus = self._bonus(old, ring.read(stored, slots), noise, store)
        reward = jump.reward + bonus + jump.discount * entropy
        units = Units(*online["units"])
        return self.q.reading.target(reward, jump.discount, outputs, policy, units)
