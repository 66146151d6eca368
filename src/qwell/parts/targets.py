"""Target rules: what the values of some replayed steps should have been."""

from __future__ import annotations

import abc
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Literal, NamedTuple

import jax.numpy as jnp
import numpy as np

from qwell.maths import policies, returns
from qwell.parts.declaring import require_shape, setting

if TYPE_CHECKING:
    from jaxtyping import Array, Bool, Float, Int

    from qwell.types import Timeline, Trajectory

    PerAction = Float[Array, "rows *batch actions"]
    PerRow = Float[Array, " rows *batch"]


class ActionValues(abc.ABC):
    """What the networks make of some states, in the environment's units. Only what is read is run.

    `online` and `target` are the two networks' Q-values. `values` is the same as `target`, unless
    an exploration bonus has a second network: then `online` and `target` are Qᵉ + β Qⁱ, to choose
    actions by, and `values` is whichever of the two is being learnt, to bootstrap from.

    Factored actions are too many to list, so there is then only one: the greedy action, by the
    online network if the rule is `double`.
    """

    mask: Bool[Array, "rows *batch actions"] | None  # None where every action is legal
    reward_scale: Float[Array, ""]  # the largest reward's size

    @cached_property
    @abc.abstractmethod
    def online(self) -> PerAction: ...

    @cached_property
    @abc.abstractmethod
    def target(self) -> PerAction: ...

    @cached_property
    @abc.abstractmethod
    def values(self) -> PerAction: ...

    @cached_property
    @abc.abstractmethod
    def outputs(self) -> Float[Array, "rows *batch actions atoms"]:
        """The target network's outputs, of which `values` are the means."""

    def index(self, action: Array) -> Int[Array, " rows *batch"]:
        """Where an action that was taken lies among these values."""
        return action


class Window(NamedTuple):
    """Consecutive steps, [time, *batch]. The first `length` rows need targets.

    That is one row for a transition, and all of them for a recurrent network's sequence.
    """

    steps: Trajectory
    length: int
    # γ times the environment's discount. That is 0 at a terminal state but 1 at a time limit,
    # so a target bootstraps there, from the true last observation.
    discount: Float[Array, " time *batch"]
    trace_decay: Float[Array, ""] | None
    at: Callable[[], ActionValues]  # at the observations of the rows that need targets
    # At the next observations of the given rows, [length, *batch], or with None of all rows.
    after: Callable[[Int[Array, " length *batch"] | None], ActionValues]


class Target(NamedTuple):
    """reward + discount × the return of `following` under `policy`; or else `reward` alone.

    Only the first form can train a distribution.
    """

    reward: Float[Array, " length *batch"]
    discount: Float[Array, " length *batch"] | None = None
    following: ActionValues | None = None
    policy: Float[Array, "length *batch actions"] | None = None


@dataclass(frozen=True)
class TargetRule(abc.ABC):
    """A transition's window has `n` steps. `cut_traces` ends a return at an exploring action.

    Decorate a subclass with `@dataclass(frozen=True)`. The batch may have several axes, since the
    targets of a whole rollout's updates may be computed at once.
    """

    n: int = setting("n_step", 1)
    double: bool = setting("double", False)
    cut_traces: bool = setting("cut_traces", False)
    munchausen: bool = setting("munchausen", False)

    @abc.abstractmethod
    def __call__(self, window: Window) -> Target: ...

    def policy(self, following: ActionValues) -> PerAction:
        """The probability of each next action, in the policy whose values are being learnt."""
        if self.munchausen:
            return returns.soft_policy(following.target / following.reward_scale, following.mask)[0]
        # Double DQN: the online network chooses the action, and the target network values it.
        preferences = following.online if self.double else following.target
        return policies.greedy(preferences, following.mask)

    def _checked_policy(self, following: ActionValues) -> PerAction:
        policy = self.policy(following)
        require_shape(self, "a policy", policy, following.values.shape)
        return policy

    def _entropy_bonus(self, following: ActionValues) -> PerRow | float:
        if not self.munchausen:
            return 0.0
        scale = following.reward_scale
        return scale * returns.soft_policy(following.target / scale, following.mask)[1]

    def _munchausen_bonus(self, here: ActionValues, action: Array) -> PerRow | float:
        if not self.munchausen:
            return 0.0
        scale = here.reward_scale
        return scale * returns.munchausen_bonus(here.target / scale, here.mask, action)


@dataclass(frozen=True)
class NStep(TargetRule):
    """y = r₀ + γ r₁ + … + γⁿ Q⁻(sₙ, a*), stopping early where the episode does."""

    def __call__(self, window: Window) -> Target:
        runs_on = returns.continues(window.steps, self.cut_traces)
        columns = (window.steps.reward, window.discount, runs_on)
        summed = returns.n_step(*(returns.ahead(x, self.n, window.length) for x in columns))
        first_rows = np.arange(window.length, dtype=np.int32).reshape(-1, *[1] * (runs_on.ndim - 1))
        following = window.after(first_rows + summed.last)
        action = window.steps.action[: window.length]
        reward = summed.reward + self._munchausen_bonus(window.at(), action)
        reward += summed.discount * self._entropy_bonus(following)
        return Target(reward, summed.discount, following, self._checked_policy(following))


@dataclass(frozen=True)
class Lambda(TargetRule):
    """Peng's Q(λ): G = r + γ ((1 − λ) V(s′) + λ G′), to the end of the window.

    Without replay, or with a recurrent core, the window is the whole rollout or sequence.
    """

    trace_decay: float = field(
        default=0.65, compare=False, kw_only=True, metadata={"setting": "trace_decay"}
    )

    def __call__(self, window: Window) -> Target:
        following = window.after(None)
        policy = self._checked_policy(following)
        value = (policy * following.values).sum(-1) + self._entropy_bonus(following)
        trace = window.trace_decay * returns.continues(window.steps, self.cut_traces)
        trace, baseline = self.correction(window, following, policy, value, trace)
        targets = returns.retrace(window.steps.reward, window.discount, value, baseline, trace)
        action = window.steps.action[: window.length]
        return Target(targets[: window.length] + self._munchausen_bonus(window.at(), action))

    def correction(
        self,
        window: Window,
        following: ActionValues,
        policy: PerAction,
        value: PerRow,
        trace: PerRow,
    ) -> tuple[PerRow, PerRow]:
        """Each row's trace, and the value that the next row's return takes the place of."""
        return trace, value


@dataclass(frozen=True)
class Retrace(Lambda):
    """Munos et al. 2016. The target policy is greedy, so min(1, π/μ) is π, whatever μ was."""

    def correction(
        self,
        window: Window,
        following: ActionValues,
        policy: PerAction,
        value: PerRow,
        trace: PerRow,
    ) -> tuple[PerRow, PerRow]:
        # The last row has no trace, so it does not matter which action it gets.
        next_action = following.index(jnp.roll(window.steps.action, -1, axis=0))
        taken = policies.pick(following.values, next_action)
        # The next row's return holds no Munchausen bonus, so the value that it replaces must not.
        taken -= self._munchausen_bonus(following, next_action)
        return trace * policies.pick(policy, next_action), taken


@dataclass(frozen=True)
class TargetNetwork:
    """Weights to bootstrap from: copied `every` so many steps, or following that far behind."""

    every: int = setting("target_every", 500, compiled=False)
    update: Literal["hard", "soft"] = setting("target_update", "hard", compiled=False)

    def step_size(self, timeline: Timeline) -> np.ndarray:
        """τ for each rollout: the share of the online weights that it takes at the end."""
        starts, ends = timeline.steps[:, 0], timeline.ends
        if self.update == "soft":
            return -np.expm1((starts - ends) / self.every)
        return ends // self.every > starts // self.every
