"""Samples from replay, with the networks run on them: transitions, or sequences."""

import abc
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from qwell.parts.targets import ActionValues, Window
from qwell.parts.values import Categorical, Units
from qwell.q_functions.neural import NetworkQ
from qwell.replay import frames, ring
from qwell.types import Array, Context, Parameters, Schedule, Trajectory

# Runs the online network, or else the target network, and gives each of `NetworkQ`'s outputs.
Evaluate = Callable[[bool], list[Array]]


def _rows(tree: Any, rows: slice) -> Any:
    return jax.tree.map(lambda x: x[rows], tree)


def _following(x: Array) -> Array:
    """Each row's successor, and zeros after the last."""
    return jnp.concatenate([x[1:], jnp.zeros_like(x[:1])])


@dataclass(kw_only=True)
class Batch(abc.ABC):
    """The `window` steps from each of the `sampled` slots, of which `length` are learnt from.

    Its properties are worked out when first read, so a program holds only those that it needs.
    """

    q: NetworkQ
    state: Any  # a `LearnerState`
    online: Parameters
    sampled: Array
    window: int
    length: int
    draws: dict[str, Any]  # the rollout's random numbers
    update: Array | None  # which of the rollout's updates it is for; None for all
    family: Any

    @cached_property
    def _steps_and_slots(self) -> tuple[Trajectory, Array]:
        steps = self.read(self.state.replay.steps, self.sampled, self.window)
        if self.family is None:
            return steps, self.sampled
        return self.family.relabel(self.state, steps, self.sampled, self.draws["lent"][self.update])

    @property
    def steps(self) -> Trajectory:
        """[time, *batch]. A family may replay each sample twice."""
        return self._steps_and_slots[0]

    @property
    def slots(self) -> Array:
        return self._steps_and_slots[1]

    @property
    def noise(self) -> Array | None:
        """For a noisy network's predictions."""
        return self.draws["updates"][self.update] if self.q.noisy else None

    def _target_noise(self, is_online: bool) -> Array | None:
        return self.draws["targets"][int(is_online)] if self.q.noisy else None

    @staticmethod
    def initial_parameters() -> Parameters:
        return {}

    @staticmethod
    @abc.abstractmethod
    def pack(
        q: NetworkQ, parameters: Parameters, steps: Trajectory
    ) -> tuple[Parameters, Trajectory]:
        """A rollout as replay holds it, and the parameters once they have taken note of it."""

    @classmethod
    def empty_ring(
        cls, q: NetworkQ, parameters: Parameters, example: Trajectory, steps: int
    ) -> ring.Ring:
        packed = jax.eval_shape(partial(cls.pack, q), parameters, example)[1]
        return ring.empty_ring(packed, steps * len(packed.reward) // len(example.reward))

    @staticmethod
    @abc.abstractmethod
    def read(stored: Trajectory, slots: Array, steps: int) -> Trajectory:
        """So many steps from each slot on."""

    @staticmethod
    @abc.abstractmethod
    def uniform_steps(stored: ring.Ring, draws: Array) -> Trajectory: ...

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
    def _window_steps(self) -> Trajectory: ...

    @abc.abstractmethod
    def _at(self) -> tuple[Evaluate, Array | None, Array | None]:
        """With the mask and the policy there."""

    @abc.abstractmethod
    def _after(self, rows: Array | None) -> tuple[Evaluate, Array | None, Array | None]: ...

    @property
    def policy(self) -> Array | None:
        return _policy_of(self.q, self.learnt)

    @cached_property
    def units(self) -> list[Units]:
        return self.q.units(self.online, self.policy)

    @cached_property
    def is_valid(self) -> Array:
        return frames.usable(self.state.frames, self.learnt)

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

    def _parameters(self, is_online: bool) -> Parameters:
        if is_online or self.state.target is None:
            return jax.lax.stop_gradient(self.online)
        return self.online | {"weights": self.state.target}

    def windows(self, schedule: Schedule) -> list[Window]:
        """One for each network, with the rewards that it learns."""
        steps: Any = self._window_steps
        gamma = schedule.gamma
        rewards = [steps.reward]
        if (policy := _policy_of(self.q, steps)) is not None:
            gamma = schedule.draws["gammas"][policy.astype(jnp.int32)]
            bonus = Units(*self.online["units"]).value * steps.intrinsic_reward
            mixed = steps.reward + self.q.beta(policy) * bonus
            rewards = [steps.reward, bonus] if self.q.split else [mixed]
        return [
            Window(
                steps=steps._replace(reward=reward),
                length=self.length,
                discount=gamma * steps.discount,
                trace_decay=schedule.trace_decay,
                at=lambda index=index: _Values(self, index, *self._at()),  # type: ignore[misc]
                after=lambda rows, index=index: _Values(self, index, *self._after(rows)),  # type: ignore[misc]
            )
            for index, reward in enumerate(rewards)
        ]


def _policy_of(q: NetworkQ, steps: Trajectory) -> Array | None:
    return steps.context.policy if q.has_family and steps.context else None


class _Values(ActionValues):
    def __init__(
        self, batch: Batch, index: int, evaluate: Evaluate, mask: Any, policy: Array | None
    ) -> None:
        self._batch, self._index, self._evaluate, self._policy = batch, index, evaluate, policy
        self._units = Units(*batch.online["units"])
        self.mask = mask
        self.reward_scale = self._units.reward

    def _means(self, outputs: list[Array]) -> list[Array]:
        return self._batch.q.means(self._batch.online, outputs, self._policy)

    @cached_property
    def _target_outputs(self) -> list[Array]:
        outputs, limits = self._evaluate(False), self._batch.state.limits
        if limits is None or isinstance(
            self._batch.q.values, Categorical
        ):  # its support is bounded
            return outputs
        return [each.clip(*(limits / self._units.value)) for each in outputs]

    @cached_property
    def _target_means(self) -> list[Array]:
        return self._means(self._target_outputs)

    @cached_property
    def online(self) -> Array:
        return self._batch.q.combined(self._means(self._evaluate(True)), self._policy)

    @cached_property
    def target(self) -> Array:
        return self._batch.q.combined(self._target_means, self._policy)

    @cached_property
    def values(self) -> Array:
        return self._target_means[self._index]

    @cached_property
    def outputs(self) -> Array:
        return self._target_outputs[self._index]


class Transitions(Batch):
    """Single steps, each with the later ones that its return needs."""

    @staticmethod
    def pack(
        q: NetworkQ, parameters: Parameters, steps: Trajectory
    ) -> tuple[Parameters, Trajectory]:
        context = steps.context if q.has_family else None
        return parameters, steps._replace(is_first=None, context=context, core_state=None)

    @classmethod
    def empty_ring(
        cls, q: NetworkQ, parameters: Parameters, example: Trajectory, steps: int
    ) -> ring.Ring:
        return ring.empty_ring(cls.pack(q, parameters, example)[1], steps)

    @staticmethod
    def read(stored: Trajectory, slots: Array, steps: int) -> Trajectory:
        return ring.windows(stored, slots, steps)

    @staticmethod
    def uniform_steps(stored: ring.Ring, draws: Array) -> Trajectory:
        return ring.read(stored.steps, ring.uniform_slots(stored, draws, 1))

    @cached_property
    def learnt(self) -> Trajectory:
        if self.length == self.window:
            return self.steps
        # Read again, since XLA would gather every row's observation before it took the first.
        learnt = ring.windows(self.state.replay.steps, self.slots, self.length)
        return learnt._replace(context=_rows(self.steps.context, np.s_[: self.length]))

    @cached_property
    def predictions(self) -> list[Array]:
        observation = frames.fetch(self.state.frames, self.learnt.observation)
        return self.q.outputs(self.online, observation, self.policy, self.noise)

    @property
    def _window_steps(self) -> Trajectory:
        return self.steps

    def _evaluate(self, observation: Array, policy: Array | None, is_online: bool) -> list[Array]:
        parameters, noise = self._parameters(is_online), self._target_noise(is_online)

        def outputs(row: tuple[Array, Array | None]) -> list[Array]:
            observation, policy = row
            return self.q.outputs(
                parameters, frames.fetch(self.state.frames, observation), policy, noise
            )

        # A row of images at a time stays in the cache.
        if self.q.preprocessor.images and len(observation) > 1:
            return jax.lax.map(outputs, (observation, policy))
        return outputs((observation, policy))

    def _at(self) -> tuple[Evaluate, Array | None, Array | None]:
        evaluate = partial(self._evaluate, self.learnt.observation, self.policy)
        return evaluate, self.learnt.mask, self.policy

    def _after(self, rows: Array | None) -> tuple[Evaluate, Array | None, Array | None]:
        steps, policy = self.steps, _policy_of(self.q, self.steps)
        if rows is not None:
            steps, policy = ring.read(self.state.replay.steps, self.slots, rows), self.policy
        return partial(self._evaluate, steps.next_observation, policy), steps.next_mask, policy


class Sequences(Batch):
    """Sequences, each replayed from its stored state after a burn-in (Kapturowski et al. 2019).

    Replay holds an environment's whole rollout as one slot, so that a state is stored only once
    a rollout.
    """

    @staticmethod
    def initial_parameters() -> Parameters:
        return {"rewards": np.array([3e38, -3e38], np.float32)}

    @staticmethod
    def pack(
        q: NetworkQ, parameters: Parameters, steps: Trajectory
    ) -> tuple[Parameters, Trajectory]:
        assert steps.context is not None
        assert steps.is_first is not None
        (least, most), told = parameters["rewards"], steps.context.last_reward
        least = jnp.where(steps.is_first, least, told).min(initial=least)
        most = jnp.where(steps.is_first, most, told).max(initial=most)
        packed = jax.tree.map(lambda x: x.swapaxes(0, 1)[None], steps._replace(core_state=None))
        packed = packed._replace(core_state=jnp.asarray(steps.core_state)[None, :, -q.core_size :])
        return parameters | {"rewards": jnp.stack([least, most])}, packed

    @staticmethod
    def read(stored: Trajectory, slots: Array, steps: int) -> Trajectory:
        count = -(-steps // stored.reward.shape[2])
        rollouts = ring.windows(stored._replace(core_state=None), slots, count)
        return jax.tree.map(
            lambda x: x.swapaxes(1, 2).reshape(-1, len(slots), *x.shape[3:])[:steps], rollouts
        )

    @staticmethod
    def uniform_steps(stored: ring.Ring, draws: Array) -> Trajectory:
        length = stored.steps.reward.shape[2]
        slots = ring.uniform_slots(stored, draws // length, 1)
        rollouts = ring.read(stored.steps._replace(core_state=None), slots)
        return jax.tree.map(lambda x: x[np.arange(len(draws)), draws % length], rollouts)

    @cached_property
    def learnt(self) -> Trajectory:
        # An interruption marks a whole slot as last, so the next row says where episodes end.
        steps = _rows(self.steps, np.s_[-self.length :])
        return steps._replace(is_last=_following(steps.is_first))

    @property
    def _window_steps(self) -> Trajectory:
        return self.learnt

    def _unroll(
        self, parameters: Parameters, steps: Trajectory, state: Array, noise: Array | None
    ) -> tuple[list[Array], Array]:
        seen, context = frames.fetch(self.state.frames, steps.observation), steps.context
        if self.family:
            bonus = self.family.for_acting(self.state.family)["bonus"]
            context = self.family.with_novelty(parameters, bonus, seen, context)
        return self.q.unroll(parameters, seen, steps.is_first, context, state, noise)  # type: ignore[arg-type]

    def _replay(self, parameters: Parameters, noise: Array | None) -> tuple[list[Array], Array]:
        """The outputs at the rows after the burn-in, and the states after them."""
        state = ring.read(self.state.replay.steps, self.slots).core_state
        if len(self.steps.reward) > self.length:
            burn_in = _rows(self.steps, np.s_[: -self.length])
            state = self._unroll(jax.lax.stop_gradient(parameters), burn_in, state, noise)[1][-1]
        return self._unroll(parameters, self.learnt, state, noise)

    @cached_property
    def _online_replay(self) -> tuple[list[Array], Array]:
        return self._replay(self.online, self.noise)

    @cached_property
    def predictions(self) -> list[Array]:
        return self._online_replay[0]

    @cached_property
    def _replayed(self) -> Callable[[bool], tuple[list[Array], list[Array]]]:
        return cache(self._here_and_next)

    def _here_and_next(self, is_online: bool) -> tuple[list[Array], list[Array]]:
        """The outputs at each row's observation, and at its next one."""
        parameters, steps = self._parameters(is_online), self.learnt
        if is_online or self.state.target is None:
            noise, replayed = self.noise, jax.lax.stop_gradient(self._online_replay)
        else:
            noise = self._target_noise(is_online)
            replayed = self._replay(parameters, noise)
        outputs, states = replayed

        def one_more_step(rows: slice) -> list[Array]:
            last, state = _rows((steps, states), rows)
            step = last._replace(
                observation=last.next_observation,
                is_first=jnp.zeros_like(last.is_first),
                context=Context(last.action.astype(jnp.float32), last.reward, last.context.policy),
            )
            step, state = jax.tree.map(lambda x: x.reshape(1, -1, *x.shape[2:]), (step, state))
            beyond = self._unroll(parameters, step, state[0], noise)[0]
            return [each.reshape(-1, *outputs[0].shape[1:]) for each in beyond]

        # The next row is the next state, unless a time limit or a restart came between.
        pairs = zip(outputs, one_more_step(np.s_[-1:]), strict=True)
        following = [jnp.concatenate([here[1:], beyond]) for here, beyond in pairs]
        is_cut = steps.truncated & self.is_valid

        def with_true_next_states() -> list[Array]:
            pairs = zip(one_more_step(np.s_[:]), following, strict=True)
            return [jnp.where(is_cut[..., None, None], true, usual) for true, usual in pairs]

        return outputs, jax.lax.cond(is_cut.any(), with_true_next_states, lambda: following)

    def _at(self) -> tuple[Evaluate, Array | None, Array | None]:
        return lambda is_online: self._replayed(is_online)[0], self.learnt.mask, self.policy

    def _after(self, rows: Array | None) -> tuple[Evaluate, Array | None, Array | None]:
        def at_rows(tree: Any) -> Any:
            columns = np.arange(len(self.slots))
            return tree if rows is None else jax.tree.map(lambda x: x[rows, columns], tree)

        mask = at_rows(self.learnt.next_mask)
        return lambda is_online: at_rows(self._replayed(is_online)[1]), mask, self.policy
