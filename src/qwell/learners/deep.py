"""The one learner behind the whole DQN family."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np

from qwell.learners.descent import Descent
from qwell.learners.explorer import PARAMETERS as EXPLORING
from qwell.learners.explorer import Explorer, ExplorerState
from qwell.maths.values import Units
from qwell.models import scaling
from qwell.models.mlp import Mlp, draw_noise
from qwell.models.network import NetworkQ
from qwell.models.preserving import preserved
from qwell.replay import frames, ring
from qwell.replay.frames import FrameStore
from qwell.replay.samplers import Memory, Prioritized, Sampler
from qwell.types import Array, Parameters, Plan, Stats, Trajectory

NO_SLOT = 2**30  # beyond any replay, so that a write to it is dropped


class DeepState(NamedTuple):
    parameters: Parameters
    target: Array | None  # weights
    average: Array | None
    optimizer: Any
    scales: scaling.Scales
    memory: Memory
    frames: FrameStore | None = None
    explorer: ExplorerState | None = None


class Marks(NamedTuple):
    """How each sample of a batch did."""

    losses: Array  # with no weights
    errors: Array  # for priorities
    outputs: Array  # [batch, atoms]


# From the weights and an update's number to the marks, and the targets behind them.
Exercise = Callable[[Array, Array], tuple[Marks, Array]]


class Lesson(Protocol):
    """What a sample is, and what is to be learnt from it: a transition, or a sequence."""

    def initial_parameters(self) -> Parameters: ...

    def pack(self, parameters: Parameters, steps: Trajectory) -> tuple[Parameters, Trajectory]:
        """A round as replay holds it, and the parameters once they have taken note of it."""

    def prepare(self, state: DeepState, slots: Array, plan: Plan) -> tuple[Exercise, Array]:
        """For a round's updates, one on each row of `slots`; and which samples count."""

    def values(self, outputs: Array, units: Units) -> Array: ...


@dataclass(frozen=True)
class DeepLearner:
    q: NetworkQ
    lesson: Lesson
    sampler: Sampler
    descent: Descent
    copies: int
    most_updates: int  # in a round
    batch_size: int
    target_network: bool
    average_share: float  # of the latest weights, each round; 0 keeps no average
    normalize: bool
    clip_rewards: bool
    value_range: float | None
    preserves_outputs: bool  # when the unit changes; if not, the unit stays once learning begins
    frame_capacity: int  # 0 where steps hold their observations themselves
    explorer: Explorer | None
    has_user_code: bool  # a network, a loss or an optimiser
    witness: Any = None  # `trace` is told each update's slots, weights, targets and marks

    @property
    def cued(self) -> bool:
        return self.frame_capacity > 0

    def initial_state(self, rng: np.random.Generator, example: Trajectory) -> DeepState:
        q, width = self.q, len(self.q.categories)
        weights = q.initial_weights(rng)
        parameters = self.lesson.initial_parameters() | {
            "weights": weights,
            "centre": np.zeros(width, np.float32),
            "spread": q.senses.unscaled_spread(),
            "units": np.array([1, 1, -1, 1], np.float32),
        }
        state = DeepState(
            parameters,
            weights.copy() if self.target_network else None,
            weights.copy() if self.average_share else None,
            self.descent.initial_state(weights, q.tree),
            scaling.initial_scales(width, example.reward.shape[1]),
            None,  # type: ignore[arg-type]
        )
        if self.explorer:
            explorer, published = self.explorer.initial_state(rng, self.copies)
            state = state._replace(explorer=explorer, parameters=parameters | published)
            example = example._replace(novelty=example.reward)
        if self.frame_capacity:
            parts = q.senses.split(example.observation)
            store = frames.empty_store(parts, self.frame_capacity, self.copies, q.stack)
            state = state._replace(frames=store)
            stacks = np.zeros((*example.reward.shape, q.stack), np.int32)
            example = example._replace(observation=stacks, next_observation=stacks)
            example = jax.eval_shape(self.lesson.pack, parameters, example)[1]
        return state._replace(memory=self.sampler.empty(example))

    def draws(self, rng: np.random.Generator, rounds: int) -> dict[str, Array]:
        draws = {"slots": self.sampler.draws(rng, rounds, self.most_updates, self.batch_size)}
        if size := self.q.body.noise_size:
            counts = {"acting": self.copies, "updates": self.most_updates, "targets": 2}
            for name, count in counts.items():
                draws[name] = draw_noise(rng, (rounds, count, size))
        if self.explorer:
            draws |= self.explorer.draws(rng, draws["slots"].shape, self.copies)
        return draws

    def learn(self, state: DeepState, steps: Trajectory, plan: Plan) -> tuple[DeepState, Stats]:
        raw = steps.reward
        if self.clip_rewards:
            steps = steps._replace(reward=jnp.clip(raw, -1, 1))
        state = self.rescale(state, steps, plan.gamma, plan.fit_inputs)
        if self.explorer and state.explorer:
            explorer, parameters, novelty = self.explorer.take_in(
                state.explorer, state.parameters, steps._replace(reward=raw), plan
            )
            steps = steps._replace(novelty=novelty)
            state = state._replace(parameters=parameters, explorer=explorer)
        if state.frames and steps.cue:
            both = map(self.q.senses.split, (steps.observation, steps.next_observation))
            store, before, after = frames.add(state.frames, next(both), next(both), steps.cue.begun)
            steps = steps._replace(observation=before, next_observation=after)
            state = state._replace(frames=store)
        parameters, steps = self.lesson.pack(state.parameters, steps)
        memory = self.sampler.add(state.memory, steps)
        return self.improve(state._replace(parameters=parameters, memory=memory), plan)

    def improve(self, state: DeepState, plan: Plan) -> tuple[DeepState, Stats]:
        """Make a round's updates from what is in memory."""
        slots, weights = self.sampler.sample(state.memory, plan.draws["slots"], plan.importance)
        state, errors, stats = self._descend(state, slots, weights, plan)
        if self.explorer and state.explorer:
            taught = (state.explorer, state.parameters, state.memory.ring, state.frames, plan)
            explorer, parameters = self.explorer.improve(*taught)
            state = state._replace(explorer=explorer, parameters=parameters)
        if isinstance(self.sampler, Prioritized):
            done = (jnp.arange(self.most_updates) < plan.updates)[:, None]
            memory = self.sampler.reprioritize(
                state.memory, jnp.where(done, slots, NO_SLOT), errors
            )
            state = state._replace(memory=memory)
        online = state.parameters["weights"]
        if self.target_network:
            state = state._replace(target=_mix(state.target, online, plan.target_mix))
        if self.average_share:
            state = state._replace(average=_mix(state.average, online, self.average_share))
        return state, stats

    def rescale(
        self, state: DeepState, steps: Trajectory, gamma: Array, fit_inputs: Array
    ) -> DeepState:
        scales = scaling.update_returns(state.scales, steps, gamma)
        parameters = state.parameters
        if self.normalize:
            scales = scaling.update_inputs(scales, steps.observation, fit_inputs)
            spread = self.q.senses.even_spread(scaling.spread(scales), scales.reach)
            parameters = parameters | {"centre": scales.centre, "spread": spread}
        # Before the first reward and the first update, outputs mean nothing and need no keeping.
        learnt = (state.scales.reward > 0) & (state.scales.value > 0)
        old, new = Units(*parameters["units"]), self._units(scales)
        state = state._replace(scales=scales, parameters=parameters | {"units": jnp.stack(new)})
        if not self.normalize and self.q.kind != "categorical" and not self.q.reward_weights:
            return state
        if not self.preserves_outputs:
            kept = new._replace(value=jnp.where(learnt, old.value, new.value))
            return state._replace(parameters=parameters | {"units": jnp.stack(kept)})
        old = Units(*jnp.where(learnt, parameters["units"], state.parameters["units"]))
        weights, target, average = jax.tree.map(
            lambda weights: preserved(self.q, weights, old, new, scales.value),
            (parameters["weights"], state.target, state.average),
        )
        parameters = state.parameters | {"weights": weights}
        return state._replace(parameters=parameters, target=target, average=average)

    def _units(self, scales: scaling.Scales) -> Units:
        units = scaling.units(scales)
        if self.value_range:
            units = units._replace(low=-self.value_range, high=self.value_range)
        if not self.normalize:
            return units._replace(value=1.0)
        # Value rescaling and the intrinsic reward are both sized by the largest return.
        if self.q.rescaled or self.explorer or not self.preserves_outputs:
            return units
        return units._replace(value=jnp.minimum(units.value, scaling.largest_useful_unit(scales)))

    def _descend(
        self, state: DeepState, slots: Array, weights: Array, plan: Plan
    ) -> tuple[DeepState, Array, Stats]:
        """Make the updates that are due, one on each row of `slots`."""
        exercise, counts = self.lesson.prepare(state, slots, plan)
        weights *= counts

        def objective(flat: Array, index: Array) -> tuple[Array, Any]:
            marks, target = exercise(flat, index)
            return (weights[index] * marks.losses).mean(), (marks, target)

        def update(index: Array, carry: Any) -> Any:
            flat, optimizer, records = carry
            gradient, (marks, target) = jax.grad(objective, has_aux=True)(flat, index)
            if self.witness:
                jax.debug.callback(self.witness, slots[index], weights[index], target, *marks)
            records = jax.tree.map(lambda kept, new: kept.at[index].set(new), records, marks)
            stepped = self.descent.step(flat, gradient, optimizer, plan.learning_rate, self.q.tree)
            return (*stepped, records)

        shapes = (slots.shape, slots.shape, (*slots.shape, self.q.reading.atoms))
        records = Marks(*(jnp.zeros(shape, jnp.float32) for shape in shapes))
        start = (state.parameters["weights"], state.optimizer, records)
        flat, optimizer, marks = jax.lax.fori_loop(0, plan.updates, update, start)
        done = (jnp.arange(self.most_updates) < plan.updates)[:, None]
        values = self.lesson.values(marks.outputs, Units(*state.parameters["units"]))
        values = jnp.where(done, values, 0)
        loss = jnp.where(done, weights * marks.losses, 0).mean(-1).sum()
        stats = Stats(loss, values.mean(-1).sum(), jnp.abs(values).max())
        parameters = state.parameters | {"weights": flat}
        scales = scaling.update_values(state.scales, values, plan.updates)
        state = state._replace(parameters=parameters, optimizer=optimizer, scales=scales)
        return state, marks.errors * counts, stats

    def interrupt(self, state: DeepState) -> DeepState:
        return state._replace(memory=state.memory._replace(ring=ring.interrupt(state.memory.ring)))

    def shipped(self, state: DeepState) -> Parameters:
        parameters = {k: v for k, v in state.parameters.items() if k not in EXPLORING}
        return parameters | ({"weights": state.average} if self.average_share else {})

    def gauges(self, state: DeepState) -> dict[str, float]:
        gauges = {"largest_reward": float(np.asarray(state.scales.record_reward))}
        if isinstance(body := self.q.body, Mlp) and body.noisy:
            gauges["sigma"] = body.mean_sigma(np.asarray(state.parameters["weights"]))
        if self.explorer and state.explorer:
            gauges |= self.explorer.gauges(state.explorer)
        return gauges


def _mix(old: Array, new: Array, share: Array) -> Array:
    return (1 - share) * old + share * new
