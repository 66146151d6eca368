"""Deep Q-learning: the one algorithm behind the whole DQN family, from DQN to Agent57."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np

from qwell.algorithms import refusals
from qwell.algorithms.algorithm import Algorithm, Choice, Extremes, State
from qwell.algorithms.batches import Batch, Sequences, Transitions
from qwell.algorithms.normalization import Normalizer
from qwell.maths import policies
from qwell.parts.declaring import require_shape, setting
from qwell.parts.exploration import NoisyNets
from qwell.parts.network import Network
from qwell.parts.optimizers import Adam, Optax, Optimizer
from qwell.parts.replay import Buffer, LatestRollout, Replay, Uniform
from qwell.parts.targets import Lambda, NStep, TargetNetwork, TargetRule
from qwell.parts.values import Scalar, ValueDistribution
from qwell.q_functions import actor_state, scaling
from qwell.q_functions.neural import NetworkQ
from qwell.q_functions.preprocessing import Preprocessor
from qwell.replay import frames, ring
from qwell.types import Metrics

if TYPE_CHECKING:
    from jaxtyping import Array, Float, PyTree

    from qwell.algorithms.algorithm import ActorState, Spec, Statistics
    from qwell.algorithms.family import Family, FamilyState
    from qwell.envs.layout.rows import Layout
    from qwell.parts.bonuses import Bonus
    from qwell.q_functions.placement import Sample
    from qwell.types import (
        ExplorationNoise,
        Hyperparameters,
        Parameters,
        Schedule,
        Timeline,
        TimeStep,
        Trajectory,
    )

NO_SLOT = 2**30  # beyond any replay, so that a write to it is dropped
MAX_SHARE = 0.9  # η: a sequence's priority is this much its largest error, and the rest its mean
FIT_INPUTS_STEPS = 10_000


class LearnerState(NamedTuple):
    parameters: Parameters
    target: Array | None  # the target network's weights
    average: Array | None  # the running average of the weights
    optimizer: PyTree
    scales: scaling.Scales
    replay: ring.Ring
    sampler: PyTree
    frames: frames.FrameStore | None = None
    family: FamilyState | None = None
    limits: Array | None = None  # the least and the most that a bootstrapped value may be

    @property
    def averaged(self) -> Parameters:
        return self.parameters | ({} if self.average is None else {"weights": self.average})


class LossOutputs(NamedTuple):
    """For each sample of a batch."""

    loss: Float[Array, " batch"]  # before the importance weights
    error: Float[Array, " batch"]  # for priorities
    value: Float[Array, " batch"]  # predicted, for the log


@dataclass(frozen=True, kw_only=True)
class QLearning(Algorithm):
    """With its default parts, DQN with a squared loss. `optimizer` may be any of Optax's too."""

    network: Network = field(default_factory=Network)
    values: ValueDistribution = field(default_factory=Scalar)
    target: TargetRule = field(default_factory=NStep)
    target_network: TargetNetwork | None = field(default_factory=TargetNetwork)
    replay: Replay = field(default_factory=Uniform)
    bonus: Bonus | None = None
    optimizer: Optimizer = field(default_factory=Adam)

    batch_size: int = setting("batch_size", 128)
    train_every: float = setting("train_every", 16.0)
    frame_stack: int = setting("frame_stack", 1)
    normalize: bool = setting("normalize", True)
    clip_rewards: bool = setting("clip_rewards", False)
    average_over: int = setting("average_over", 0)
    # Told each update's slots, importance weights, targets and `LossOutputs`.
    debug_callback: Callable[..., None] | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        if not isinstance(self.optimizer, Optimizer) and hasattr(self.optimizer, "update"):
            object.__setattr__(self, "optimizer", Optax(optimizer=self.optimizer))
        refusals.require_compatible(self)

    def targets(self, batch: Batch, schedule: Schedule) -> list[Array]:
        """What each network's outputs should have been, [rows, *batch, atoms].

        The rule is in `parts/targets.py`: it holds Double DQN's choice of the next action.
        """
        targets = []
        for window, units in zip(batch.windows(schedule), batch.units, strict=True):
            target = self.target(window)
            refusals.require_sound_target(self, target, batch.learnt.reward.shape)
            reward, discount, following, policy = target
            if following is None:
                targets.append(self._values.output_for(reward, units))
            else:
                targets.append(
                    self._values.backup(reward, discount, following.outputs, policy, units)
                )
        return jax.lax.stop_gradient(targets)

    def loss(self, batch: Batch, targets: list[Array]) -> LossOutputs:
        """Between the outputs for the actions taken and their targets, averaged over the rows."""
        action = batch.learnt.action[..., None]
        taken = [policies.pick(each.swapaxes(-1, -2), action) for each in batch.predictions]
        losses, errors = zip(*map(self._values.loss, taken, targets, batch.units), strict=True)
        require_shape(self.values, "losses", losses[0], action.shape[:-1])
        loss = batch.where_valid(sum(losses[1:], losses[0]))
        error = batch.where_valid(batch.combined(errors))
        if len(error) > 1:
            error = MAX_SHARE * error.max(0, keepdims=True) + (1 - MAX_SHARE) * error.mean(0)
        value = batch.extrinsic_only(self._values.mean(taken[0], batch.units[0]))
        # Besides a sequence's rows, a sample may have been replayed for two policies of a family.
        loss, error, value = (x.reshape(-1, self.batch_size) for x in (loss, error, value))
        if len(loss) == 1:
            return LossOutputs(loss[0], error[0], value[0])
        return LossOutputs(loss.mean(0), error.max(0), value.mean(0))

    def learn(self, state: LearnerState, schedule: Schedule) -> tuple[LearnerState, Metrics]:
        """Make the gradient steps that are due, on samples from replay."""
        buffer = Buffer(state.replay, self.window)
        shape = (self.most_updates, self.batch_size)
        slots, importance = self._replay.sample(state.sampler, buffer, schedule.draws["slots"])
        require_shape(self.replay, "slots", slots, shape)
        require_shape(self.replay, "weights", importance, shape)
        # One large pass for all the updates costs less than a small one for each.
        early_targets = self._targets_in_advance(state, slots, schedule)
        early_steps = None if early_targets is None else ring.windows(state.replay.steps, slots, 1)

        def objective(weights: Array, index: Array) -> tuple[Array, Any]:
            batch = self._batch(state, weights, slots[index], schedule, index)
            if early_targets is None:
                targets = self.targets(batch, schedule)
            else:
                early = (early_steps, early_targets)
                batch.learnt, targets = jax.tree.map(lambda x: x[:, index], early)
            outputs = self.loss(batch, targets)
            return (importance[index] * outputs.loss).mean(), (outputs, targets[0])

        def gradient_step(index: Array, carry: Any) -> Any:
            weights, optimizer, records = carry
            gradient, (outputs, target) = jax.grad(objective, has_aux=True)(weights, index)
            if self.debug_callback:
                told = (slots[index], importance[index], target, *outputs)
                jax.debug.callback(self.debug_callback, *told)
            weights, optimizer = self.optimizer.step(
                weights, gradient, optimizer, schedule.learning_rate, self.q.layers
            )
            records = jax.tree.map(lambda kept, new: kept.at[index].set(new), records, outputs)
            return weights, optimizer, records

        zeros = jnp.zeros(shape, jnp.float32)
        start = (state.parameters["weights"], state.optimizer, LossOutputs(zeros, zeros, zeros))
        weights, optimizer, outputs = jax.lax.fori_loop(0, schedule.updates, gradient_step, start)

        is_done = (jnp.arange(self.most_updates) < schedule.updates)[:, None]
        sampler = self._replay.update(
            state.sampler, jnp.where(is_done, slots, NO_SLOT), outputs.error
        )
        state = state._replace(
            parameters=state.parameters | {"weights": weights},
            target=_towards(state.target, weights, schedule.draws.get("target_step")),
            average=_towards(state.average, weights, self._average_step),
            optimizer=optimizer,
            scales=scaling.update_values(state.scales, outputs.value, schedule.updates),
            sampler=sampler,
        )
        if self.family:
            state = state._replace(family=self.family.learn(state, self._batch_type, schedule))
        loss = jnp.where(is_done, importance * outputs.loss, 0).mean(-1).sum()
        return state, Metrics(loss, outputs.value.mean(-1).sum(), jnp.abs(outputs.value).max())

    def _targets_in_advance(
        self, state: LearnerState, slots: Array, schedule: Schedule
    ) -> list[Array] | None:
        """For all of a rollout's updates, as [1, updates, batch, atoms], where that is possible."""
        weights = state.parameters["weights"]
        if self.network.core or self.bonus:
            return None
        if self._returns_span_rollout:
            rollout = self._batch(
                state, weights, jnp.arange(self.envs), schedule, rows=self.rollout
            )
            return [
                x.reshape(-1, x.shape[-1])[slots][None] for x in self.targets(rollout, schedule)
            ]
        # With no target network this would be one in disguise, and images would overflow the cache.
        if state.target is None or self.q.preprocessor.images:
            return None
        return self.targets(self._batch(state, weights, slots, schedule), schedule)

    def _batch(
        self,
        state: LearnerState,
        weights: Array,
        slots: Array,
        schedule: Schedule,
        update: Array | None = None,
        rows: int = 1,
    ) -> Batch:
        if self.network.core:
            rows = self.rollout if self._is_on_policy else self.replay.sequence_length
        return self._batch_type(
            q=self.q,
            state=state,
            online=state.parameters | {"weights": weights},
            sampled=slots,
            window=self._sample_steps,
            length=rows,
            draws=schedule.draws,
            update=update,
            family=self.family,
        )

    def update(
        self, learner: LearnerState, steps: Trajectory, schedule: Schedule
    ) -> tuple[LearnerState, Metrics]:
        """Store a rollout, and then learn."""
        raw = steps
        if self.clip_rewards:
            steps = steps._replace(reward=jnp.clip(steps.reward, -1, 1))
        state = self.normalizer.update(learner, steps, schedule.gamma, schedule.draws["fit_inputs"])
        if self.family:
            family, intrinsic_reward = self.family.observe(state, raw, schedule)
            state = state._replace(family=family)
            steps = steps._replace(intrinsic_reward=intrinsic_reward)
        state, steps = self._as_stored(state, steps)
        buffer = Buffer(state.replay, self.window)
        sampler = self._replay.add(state.sampler, buffer, len(steps.reward))
        if self._is_on_policy:
            replay = ring.interrupt(state.replay._replace(steps=steps))
        else:
            replay = ring.append(state.replay, steps)
        return self.learn(state._replace(replay=replay, sampler=sampler), schedule)

    def _as_stored(self, state: LearnerState, steps: Trajectory) -> tuple[LearnerState, Trajectory]:
        if state.frames:
            split = self.q.preprocessor.split
            store, now, following = frames.add(
                state.frames,
                split(steps.observation),
                split(steps.next_observation),
                steps.is_first,
            )
            state = state._replace(frames=store)
            steps = steps._replace(observation=now, next_observation=following)
        parameters, steps = self._batch_type.pack(self.q, state.parameters, steps)
        return state._replace(parameters=parameters), steps

    def act(
        self, parameters: PyTree, state: ActorState, timestep: TimeStep, noise: ExplorationNoise
    ) -> tuple[Choice, ActorState]:
        row = timestep.observation
        if state is None:
            return self.explore(self.q(parameters, row, noise.weights), timestep, noise), None
        state = actor_state.after_reward(state, timestep.reward, timestep.is_first)
        is_first, context, carry = actor_state.unpack(state)
        told = context
        if self.family:  # each episode is played by one of its policies
            policy = jnp.where(is_first, parameters["per_env"], context.policy)
            context = context._replace(policy=policy)
            here = self.q.preprocessor.as_frames(row)
            told = self.family.with_novelty(parameters, parameters["bonus"], here, context)
        values, carry = self.q.step(parameters, row, is_first, told, carry, noise.weights)
        choice = self.explore(values, timestep, noise)._replace(context=context)
        return choice, actor_state.after_action(context, carry, choice.action)

    def bind(self, spec: Spec, layout: Layout, sample: Sample) -> Self:
        bound = replace(self, spec=spec)
        if bound._keeps_frames and (layout.observations.is_visual or bound.q.has_convolutions):
            bound = replace(self, spec=spec._replace(images=layout.observations.pictures))
        refusals.require_fit(bound, layout)
        return bound

    def init(self, rng: np.random.Generator) -> State:
        q, example = self.q, self.example_rollout()
        weights = q.flattening.random(rng)
        parameters, scales = self.normalizer.init(self.envs)
        parameters |= self._batch_type.initial_parameters() | {"weights": weights}
        family = self.family.init(rng) if self.family else None
        if family:
            example = example._replace(intrinsic_reward=example.reward)
        store = None
        if self._keeps_frames:
            store = self._empty_frame_store(example)
            stacks = np.zeros((self.rollout, self.envs, self.frame_stack), np.int32)
            example = example._replace(observation=stacks, next_observation=stacks)
        replay = self._batch_type.empty_ring(q, parameters, example, self._stored_rows)
        learner = LearnerState(
            parameters=parameters,
            target=weights.copy() if self.target_network else None,
            average=weights.copy() if self.average_over else None,
            optimizer=self.optimizer.init(weights, q.layers),
            scales=scales,
            replay=replay,
            sampler=self._replay.init(Buffer(replay, self.window)),
            frames=store,
            family=family,
        )
        return State(self.hyperparameters(), learner)

    def _empty_frame_store(self, example: Trajectory) -> frames.FrameStore:
        preprocessor, steps = self.q.preprocessor, self._stored_rows * self.envs
        size = frames.capacity(
            steps, self.rollout_steps, self.envs, self.frame_stack, preprocessor.frame_bytes
        )
        parts = preprocessor.split(example.observation)
        return frames.empty_store(parts, size, self.envs, self.frame_stack)

    def hyperparameters(self) -> Hyperparameters:
        return (
            super()
            .hyperparameters()
            ._replace(
                learning_rate=self.optimizer.learning_rate,
                trace_decay=self.target.trace_decay if isinstance(self.target, Lambda) else None,
            )
        )

    def draw(
        self, rng: np.random.Generator, timeline: Timeline, values: Hyperparameters
    ) -> dict[str, PyTree]:
        shape = (len(timeline.ends), self.most_updates, self.batch_size)
        draws = {"slots": self._replay.draw(rng, shape, timeline)}
        if isinstance(self.exploration, NoisyNets):
            counts = {"acting": self.envs, "updates": self.most_updates, "targets": 2}
            for name, count in counts.items():
                draws[name] = self.exploration.draw(rng, (shape[0], count, self.q.noise_size))
        if self.family:
            draws |= self.family.draw(rng, shape, values.gamma)
        if self.target_network:
            draws["target_step"] = self.target_network.step_size(timeline).astype(np.float32)
        learnt_from = timeline.steps[:, 0] - timeline.delay
        draws["fit_inputs"] = np.float32(learnt_from < max(timeline.warmup, FIT_INPUTS_STEPS))
        return draws

    def actor_state(self, num_envs: int) -> np.ndarray | None:
        return actor_state.initial(self.q, num_envs) if self._keeps_frames else None

    def actor_parameters(self, learner: LearnerState) -> PyTree:
        return learner.parameters | (self.family.for_acting(learner.family) if self.family else {})

    def policy(self, state: State, final: bool = False) -> tuple[NetworkQ, PyTree]:
        return self.q, state.learner.averaged

    def interrupt(self, learner: LearnerState) -> LearnerState:
        return learner._replace(replay=ring.interrupt(learner.replay))

    def metrics(self, state: State, statistics: Statistics) -> dict[str, float]:
        metrics = super().metrics(state, statistics)
        if isinstance(self.optimizer, Optax):  # which brings its own rate
            metrics.pop("learning_rate", None)
        if metrics and self.q.noisy:
            sigmas = self.q.flattening.span(self.q.flattening.template[0].sigmas)
            weights = np.asarray(state.learner.parameters["weights"])
            metrics["sigma"] = float(np.abs(weights[sigmas]).mean())
        if metrics and self.family:
            metrics |= self.family.metrics(state.learner.family)
        return metrics

    def extremes(self, state: State, statistics: Statistics) -> Extremes:
        reward = float(np.asarray(state.learner.scales.record_reward))
        initial = 1e-15 if self.normalize else 10.0
        return Extremes(float(statistics.totals.largest_value), reward, initial)

    @cached_property
    def q(self) -> NetworkQ:
        q = NetworkQ(
            preprocessor=Preprocessor(self.spec.categories, self.spec.images, self.frame_stack),
            actions=self.spec.actions,
            network=self.network,
            values=self._values.for_acting(),
            noisy=isinstance(self.exploration, NoisyNets),
        )
        if self.bonus is None:
            return q
        bonus = self.bonus
        return replace(q, betas=bonus.betas, split=bonus.split, intrinsic_scale=bonus.scale)

    @cached_property
    def family(self) -> Family | None:
        if self.bonus is None:
            return None
        from qwell.algorithms.family import Family

        return Family(self.bonus, self.q, self.envs)

    @cached_property
    def normalizer(self) -> Normalizer:
        return Normalizer(self.q, is_on=self.normalize)

    @cached_property
    def _values(self) -> Any:
        # h bends from the largest return on: any sooner, and it would undervalue a gamble by far.
        if isinstance(self.values, Scalar) and self.values.rescale and self.normalize:
            return replace(self.values, rescale_from=scaling.LARGEST_OUTPUT)
        return self.values

    @cached_property
    def _replay(self) -> Replay:
        if not isinstance(self.replay, LatestRollout):
            return self.replay
        return replace(self.replay, slots=self.rollout_steps // self._slot_steps)

    @property
    def _batch_type(self) -> type[Batch]:
        return Sequences if self.network.core else Transitions

    @property
    def _keeps_frames(self) -> bool:
        """Whether replay holds each observation once, apart from the steps."""
        has_history = self.frame_stack > 1 or self.network.core or self.bonus
        return bool(has_history) or self.q.has_convolutions

    @property
    def _is_on_policy(self) -> bool:
        return isinstance(self.replay, LatestRollout)

    @property
    def _returns_span_rollout(self) -> bool:
        return self._is_on_policy and isinstance(self.target, Lambda)

    @property
    def _sample_steps(self) -> int:
        """The consecutive steps that one sample needs."""
        if self._is_on_policy and (self.network.core or self._returns_span_rollout):
            return self.rollout
        if self.network.core:
            return self.replay.burn_in + self.replay.sequence_length
        return self.target.n

    @property
    def _slot_steps(self) -> int:
        return self.rollout if self.network.core else 1

    @property
    def window(self) -> int:
        """The consecutive slots that one sample needs."""
        return math.ceil(self._sample_steps / self._slot_steps)

    @property
    def _stored_rows(self) -> int:
        """The steps that replay keeps of each environment."""
        if self._is_on_policy:
            return self.rollout
        return ring.rows_for(
            self.replay.size, self.envs, self.rollout, self.window * self._slot_steps
        )

    @property
    def most_updates(self) -> int:
        """In a rollout."""
        return math.ceil(self.rollout_steps / self.train_every)

    @property
    def _average_step(self) -> float:
        return -math.expm1(-self.rollout_steps / self.average_over) if self.average_over else 0.0


def _towards(old: Array | None, new: Array, step_size: Any) -> Array | None:
    return None if old is None else (1 - step_size) * old + step_size * new
