"""A batch of samples from replay, as the loss and a target rule see it.

`transitions.py` and `sequences.py` say how each kind is read, and how the networks run on it.
"""

import abc
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial
from typing import NamedTuple

import jax
import jax.numpy as jnp

from qwell.algorithms.family import Family
from qwell.algorithms.learner_state import LearnerState
from qwell.maths import policies
from qwell.parts.targets import ActionValues, Window
from qwell.parts.values import Categorical, Units
from qwell.q_functions import baseline
from qwell.q_functions.factored import FactoredOutputs
from qwell.q_functions.neural import NetworkQ
from qwell.replay import frames
from qwell.types import Array, Parameters, Schedule, Trajectory


def take_rows[Tree](tree: Tree, rows: slice) -> Tree:
    return jax.tree.map(lambda x: x[rows], tree)


class States(NamedTuple):
    """Some states of a batch, at which the networks can be run."""

    # Runs the online network if given True, and else the target network.
    outputs: Callable[[bool], list[Array]]
    mask: Array | None
    policy: Array | None  # the index of the policy whose values are wanted, in a family


@dataclass(kw_only=True)
class Batch(abc.ABC):
    """The `window` steps from each of the `sampled` slots, of which `length` are learnt from.

    Its properties are worked out when first read, so a program holds only those that it needs.
    A list has an entry for each network: there are two where intrinsic values have their own.
    """

    q: NetworkQ
    family: Family | None
    state: LearnerState
    schedule: Schedule
    online: Parameters
    sampled: Array
    window: int
    length: int
    update: Array | None  # which of the rollout's updates it is for; None for all
    double: bool  # the online network chooses the greedy action

    @abc.abstractmethod
    def _read(self) -> Trajectory:
        """The windows that begin at the sampled slots."""

    @cached_property
    @abc.abstractmethod
    def learnt(self) -> Trajectory:
        """The rows that are learnt from."""

    @cached_property
    @abc.abstractmethod
    def predictions(self) -> list[Array]:
        """The online outputs at those rows. Gradients flow through these alone."""

    @property
    @abc.abstractmethod
    def _return_steps(self) -> Trajectory:
        """The rows that returns may run over."""

    @abc.abstractmethod
    def _states(self) -> States:
        """For `Window.at`."""

    @abc.abstractmethod
    def _next_states(self, rows: Array | None) -> States:
        """For `Window.after`."""

    def windows(self) -> list[Window]:
        """What the target rule is given: each network's rewards, and the discounts."""
        steps, gamma = self._return_steps, self.schedule.gamma
        rewards = [baseline.centred(self.online, steps, gamma)]
        if (policy := self._policy_of(steps)) is not None:
            gamma = self.schedule.draws["gammas"][policy.astype(jnp.int32)]
            assert steps.intrinsic_reward is not None
            bonus = Units(*self.online["units"]).value * steps.intrinsic_reward
            mixed = steps.reward + self.q.beta(policy) * bonus
            rewards = [steps.reward, bonus] if self.q.split else [mixed]

        def window(index: int, reward: Array) -> Window:
            kind = _GreedyValues if self.q.parts.is_factored else _BatchValues
            values_at = partial(kind, self, index)
            return Window(
                steps=steps._replace(reward=reward),
                length=self.length,
                discount=gamma * steps.discount,
                trace_decay=self.schedule.trace_decay,
                at=lambda: values_at(self._states()),
                after=lambda rows: values_at(self._next_states(rows)),
            )

        return [window(index, reward) for index, reward in enumerate(rewards)]

    @cached_property
    def _steps_and_slots(self) -> tuple[Trajectory, Array]:
        if self.family is None:
            return self._read(), self.sampled
        curious = self.schedule.draws["curious_policies"][self.update]
        return self.family.relabel(self.state, self._read(), self.sampled, curious)

    @property
    def steps(self) -> Trajectory:
        """[time, *batch]. A family may replay each sample twice."""
        return self._steps_and_slots[0]

    @property
    def slots(self) -> Array:
        return self._steps_and_slots[1]

    @property
    def policy(self) -> Array | None:
        return self._policy_of(self.learnt)

    def _policy_of(self, steps: Trajectory) -> Array | None:
        return steps.context.policy if self.q.has_family and steps.context else None

    @cached_property
    def units(self) -> list[Units]:
        return self.q.units(self.online, self.policy)

    @cached_property
    def is_valid(self) -> Array:
        """Which learnt rows count. It is plain True where all always do."""
        return frames.usable(self.state.frames, self.learnt)

    def taken(self) -> list[Array]:
        """[..., atoms]: the predictions for the actions that were taken."""
        action, mask = self.learnt.action, self.learnt.mask
        if self.q.parts.is_factored:
            return FactoredOutputs(self.q, self.online, self.predictions, self.policy, mask).at(
                action
            )
        return [policies.pick(x.swapaxes(-1, -2), action[..., None]) for x in self.predictions]

    def where_valid(self, x: Array) -> Array:
        return x if self.is_valid is True else self.is_valid * x

    def combined(self, each: Sequence[Array]) -> Array:
        """One number for each network, weighed as the policy weighs their values."""
        return each[0] if len(each) == 1 else each[0] + self.q.beta(self.policy) * each[1]

    def extrinsic_only(self, values: Array) -> Array:
        """With the mean of the others in place of each that is invalid or holds a bonus."""
        counts = self.is_valid
        if self.policy is not None and not self.q.split:
            counts &= self.policy == 0
        if counts is True:
            return values
        mean = jnp.where(counts, values, 0).sum() / jnp.maximum(counts.sum(), 1)
        return jnp.where(counts, values, mean)

    def _bootstrap_parameters(self, is_online: bool) -> Parameters:
        if is_online or self.state.target is None:
            return jax.lax.stop_gradient(self.online)
        return self.online | {"weights": self.state.target}

    def _bootstrap_noise(self, is_online: bool) -> Array | None:
        return self.schedule.draws["targets"][int(is_online)] if self.q.noisy else None

    @property
    def _prediction_noise(self) -> Array | None:
        return self.schedule.draws["updates"][self.update] if self.q.noisy else None


class _BatchValues(ActionValues):
    """The values at some of a batch's states, for the network with the given index."""

    def __init__(self, batch: Batch, index: int, states: States) -> None:
        self._batch, self._index, self._states = batch, index, states
        self._units = Units(*batch.online["units"])
        self.mask = states.mask
        self.reward_scale = self._units.reward

    def _means(self, outputs: list[Array]) -> list[Array]:
        return self._batch.q.means(self._batch.online, outputs, self._states.policy)

    def _outputs(self, is_online: bool) -> list[Array]:
        return self._states.outputs(is_online)

    @cached_property
    def _target_outputs(self) -> list[Array]:
        outputs, limits = self._outputs(False), self._batch.state.limits
        is_bounded = isinstance(self._batch.q.values, Categorical)
        if limits is None or is_bounded:
            return outputs
        return [each.clip(*(limits / self._units.value)) for each in outputs]

    @cached_property
    def _target_means(self) -> list[Array]:
        return self._means(self._target_outputs)

    @cached_property
    def online(self) -> Array:
        return self._batch.q.combined(self._means(self._outputs(True)), self._states.policy)

    @cached_property
    def target(self) -> Array:
        return self._batch.q.combined(self._target_means, self._states.policy)

    @cached_property
    def values(self) -> Array:
        return self._target_means[self._index]

    @cached_property
    def outputs(self) -> Array:
        return self._target_outputs[self._index]


class _GreedyValues(_BatchValues):
    """The same where actions are factored: of the greedy action alone."""

    def __init__(self, batch: Batch, index: int, states: States) -> None:
        super().__init__(batch, index, states)
        self.mask = None
        self._factored = cache(self._read)

    def _read(self, is_online: bool) -> FactoredOutputs:
        parameters, states = self._batch._bootstrap_parameters(is_online), self._states
        outputs = states.outputs(is_online)
        return FactoredOutputs(self._batch.q, parameters, outputs, states.policy, states.mask)

    @cached_property
    def _action(self) -> Array:
        return self._factored(self._batch.double).greedy()

    def _outputs(self, is_online: bool) -> list[Array]:
        factored = self._factored(is_online)
        # A coupled network gives the best value itself, so no maximum is taken that could bias it.
        outputs = factored.at_best() if self._batch.q.is_coupled else factored.at(self._action)
        return [each[..., None, :] for each in outputs]

    def index(self, action: Array) -> Array:
        """Any other action lies beyond the values, and so has no probability."""
        return jnp.where((action == self._action).all(-1), 0, 1)
