"""The one learner behind the whole DQN family."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from qwell import policies
from qwell.config import Config
from qwell.learners.target_rule import TargetRule
from qwell.models import scaling
from qwell.models.mlp import Mlp, draw_noise
from qwell.models.network import NetworkQ
from qwell.replay import ring
from qwell.replay.samplers import Latest, Memory, Prioritized, Sampler, Uniform
from qwell.types import Array, Parameters, Plan, Stats, Trajectory
from qwell.values import Units, ValueKind, value_kind

NO_SLOT = 2**30  # beyond any replay, so that a write to it is dropped

OPTIMIZERS = {
    "adam": optax.scale_by_adam(),
    "rmsprop": optax.scale_by_rms(decay=0.95),
    "sgd": optax.identity(),
}


class DeepState(NamedTuple):
    parameters: Parameters
    target: Array | None  # weights
    average: Array | None
    optimizer: Any
    scales: scaling.Scales
    memory: Memory


@dataclass(frozen=True)
class DeepLearner:
    q: NetworkQ
    kind: ValueKind
    rule: TargetRule
    sampler: Sampler
    n_step: int
    copies: int
    most_updates: int  # in a round
    batch_size: int
    optimizer: Any  # a name, or the user's own
    clip_norm: float | None
    clip_value: float | None
    target_network: bool
    average_share: float  # of the latest weights, each round; 0 keeps no average
    normalize: bool
    witness: Any = None  # `trace` is told each update's slots, weights, targets and outcome

    @classmethod
    def build(cls, config: Config, categories: tuple[int, ...], actions: int) -> "DeepLearner":
        parts = (config.hidden, config.dueling, config.layer_norm, config.noisy)
        q = NetworkQ(categories, actions, *parts, config.distribution, config.atoms, config.network)
        rows = config.replay_rows
        sampler: Sampler = Uniform(rows, config.n_step)
        if config.prioritized:
            sampler = Prioritized(rows, config.n_step, config.priority_exponent)
        elif not config.replay:
            sampler = Latest(config.rollout, config.envs)
        choices = (config.double, config.munchausen, config.trace_decay, config.cut_traces)
        averaged = config.average_over
        return cls(
            q=q,
            kind=value_kind(config.distribution, config.atoms, config.loss),
            rule=TargetRule(q, config.gamma, *choices),
            sampler=sampler,
            n_step=config.n_step,
            copies=config.envs,
            most_updates=math.ceil(config.round_steps / config.train_every),
            batch_size=config.batch_size,
            optimizer=config.optimizer,
            clip_norm=config.clip_norm,
            clip_value=config.clip_value,
            target_network=config.target_network,
            average_share=-math.expm1(-config.round_steps / averaged) if averaged else 0.0,
            normalize=config.normalize,
        )

    def initial_state(self, rng: np.random.Generator, example: Trajectory) -> DeepState:
        weights, width = self.q.body.initial_weights(rng), len(self.q.categories)
        parameters = {
            "weights": weights,
            "centre": np.zeros(width, np.float32),
            "spread": np.ones(width, np.float32),
            "units": np.array([1, 1, -1, 1], np.float32),
        }
        if isinstance(self.optimizer, str):
            # These all start from zeros, which need no compiling.
            shapes = jax.eval_shape(OPTIMIZERS[self.optimizer].init, weights)
            optimizer = jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), shapes)
        else:
            optimizer = jax.jit(lambda flat: self.optimizer.init(self.q.body.tree(flat)))(weights)
        return DeepState(
            parameters,
            weights.copy() if self.target_network else None,
            weights.copy() if self.average_share else None,
            optimizer,
            scaling.initial_scales(width, example.reward.shape[1]),
            self.sampler.empty(example),
        )

    def draws(self, rng: np.random.Generator, rounds: int) -> dict[str, Array]:
        draws = {"slots": self.sampler.draws(rng, rounds, self.most_updates, self.batch_size)}
        if size := self.q.body.noise_size:
            counts = {"acting": self.copies, "updates": self.most_updates, "targets": 2}
            for name, count in counts.items():
                draws[name] = draw_noise(rng, (rounds, count, size))
        return draws

    def learn(self, state: DeepState, steps: Trajectory, plan: Plan) -> tuple[DeepState, Stats]:
        state = self.rescale(state, steps, plan.fit_inputs)
        return self.improve(state._replace(memory=self.sampler.add(state.memory, steps)), plan)

    def improve(self, state: DeepState, plan: Plan) -> tuple[DeepState, Stats]:
        """Make a round's updates from what is in memory."""
        slots, weights = self.sampler.sample(state.memory, plan.draws["slots"], plan.importance)
        state, errors, stats = self._descend(state, slots, weights, plan)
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

    def rescale(self, state: DeepState, steps: Trajectory, fit_inputs: Array) -> DeepState:
        scales = scaling.update_scales(state.scales, steps, self.rule.gamma, fit_inputs)
        parameters = state.parameters | {"units": jnp.stack(scaling.units(scales, self.normalize))}
        if self.normalize:
            parameters |= {"centre": scales.centre, "spread": scaling.spread(scales)}
        return state._replace(parameters=parameters, scales=scales)

    def _targets(self, state: DeepState, slots: Array, plan: Plan) -> Array:
        online, stored = state.parameters, state.memory.ring.steps
        old = online | {"weights": state.target} if self.target_network else online
        noise = plan.draws.get("targets", (None, None))
        if isinstance(self.sampler, Latest) and self.rule.trace_decay is not None:
            return self.rule.lambda_targets(online, old, stored, noise).reshape(-1, 1)[slots]
        return self.rule.at_slots(online, old, stored, slots, self.n_step, noise)

    def _descend(
        self, state: DeepState, slots: Array, weights: Array, plan: Plan
    ) -> tuple[DeepState, Array, Stats]:
        """Make the updates that are due, one on each row of `slots`."""
        batches = ring.read(state.memory.ring.steps, slots)
        if batches.idle is not None:
            weights *= ~batches.idle
        # One large pass is far cheaper than many small ones. But with no target network, it would
        # be a target network in disguise, unless the method computes λ-returns once by design.
        in_bulk = self.target_network or (
            isinstance(self.sampler, Latest) and self.rule.trace_decay is not None
        )
        wanted = self._targets(state, slots, plan) if in_bulk else None
        units = Units(*state.parameters["units"])

        def objective(flat: Array, index: Array, target: Array) -> tuple[Array, Any]:
            noise = plan.draws["updates"][index] if self.q.noisy else None
            parameters = state.parameters | {"weights": flat}
            outputs = self.q.outputs(parameters, batches.observation[index], noise)
            taken = policies.pick(outputs.swapaxes(1, 2), batches.action[index][:, None])
            losses, errors = self.kind.loss(taken, target, units)
            return (weights[index] * losses).mean(), (losses, errors, taken)

        def update(index: Array, carry: Any) -> Any:
            flat, optimizer, records = carry
            if wanted is None:
                current = state._replace(parameters=state.parameters | {"weights": flat})
                target = self._targets(current, slots[index], plan)
            else:
                target = wanted[index]
            gradient, record = jax.grad(objective, has_aux=True)(flat, index, target)
            if self.witness:
                jax.debug.callback(self.witness, slots[index], weights[index], target, *record)
            records = jax.tree.map(lambda kept, new: kept.at[index].set(new), records, record)
            return (*self._step(flat, gradient, optimizer, plan.learning_rate), records)

        shapes = (slots.shape, slots.shape, (*slots.shape, self.kind.atoms))
        records = tuple(jnp.zeros(shape, jnp.float32) for shape in shapes)
        start = (state.parameters["weights"], state.optimizer, records)
        flat, optimizer, (losses, errors, taken) = jax.lax.fori_loop(0, plan.updates, update, start)
        done = (jnp.arange(self.most_updates) < plan.updates)[:, None]
        values = jnp.where(done, self.kind.mean(taken, units), 0)
        loss = jnp.where(done, weights * losses, 0).mean(-1).sum()
        stats = Stats(loss, values.mean(-1).sum(), jnp.abs(values).max())
        parameters = state.parameters | {"weights": flat}
        return state._replace(parameters=parameters, optimizer=optimizer), errors, stats

    def _step(self, flat: Array, gradient: Array, state: Any, rate: Array) -> tuple[Array, Any]:
        if self.clip_value:
            gradient = jnp.clip(gradient, -self.clip_value, self.clip_value)
        if self.clip_norm:
            gradient *= jnp.minimum(1, self.clip_norm / jnp.linalg.norm(gradient))
        if isinstance(self.optimizer, str):
            direction, state = OPTIMIZERS[self.optimizer].update(gradient, state)
            return flat - rate * direction, state
        # The user's optimiser may treat layers differently, so it sees their shapes.
        tree = self.q.body.tree
        change, state = self.optimizer.update(tree(gradient), state, tree(flat))
        return flat + jnp.concatenate([leaf.ravel() for leaf in jax.tree.leaves(change)]), state

    def interrupt(self, state: DeepState) -> DeepState:
        return state._replace(memory=state.memory._replace(ring=ring.interrupt(state.memory.ring)))

    def shipped(self, state: DeepState) -> Parameters:
        return state.parameters | ({"weights": state.average} if self.average_share else {})

    def gauges(self, state: DeepState) -> dict[str, float]:
        gauges = {"largest_reward": float(np.asarray(state.scales.reward))}
        if isinstance(body := self.q.body, Mlp) and body.noisy:
            gauges["sigma"] = body.mean_sigma(np.asarray(state.parameters["weights"]))
        return gauges


def _mix(old: Array, new: Array, share: Array) -> Array:
    return (1 - share) * old + share * new
