"""Tables and linear methods: an update for every step, written straight into the weights."""

import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from qwell.config import Config
from qwell.learners.masks import MaskRecord
from qwell.maths import policies, targets
from qwell.models.linear import LinearQ
from qwell.replay import ring
from qwell.replay.samplers import Memory, Uniform
from qwell.types import Array, Parameters, Plan, Stats, Trajectory

FAINTEST_TRACE = 0.005  # eligibility below this is dropped, which keeps traces sparse
LONGEST_TRACE = 500
IN_BOUNDS: dict[str, Any] = {"mode": "promise_in_bounds", "wrap_negative_indices": False}


class Fit(NamedTuple):
    """What each update changes. The arrays are flat, [table * feature * action]."""

    weights: Array
    visits: Array
    load: Array  # zeros, borrowed to add up the updates that meet in one weight
    size: Array  # the largest squared length of a feature vector


class LinearState(NamedTuple):
    parameters: Parameters
    visits: Array
    load: Array
    size: Array
    recent: Trajectory  # the steps that a return or a trace may still reach
    waiting: Array  # which of those have not had their update
    offered: Array | None  # with the next two, a `MaskRecord`
    barred: Array | None
    terminal: Array | None
    largest_reward: Array
    memory: Memory | None


@dataclass(frozen=True)
class LinearLearner:
    q: LinearQ
    actions: int
    gamma: float
    bootstrap: str
    double: bool
    trace_decay: float | None
    cut_traces: bool
    memory_rows: int  # of `recent`
    block: int  # the ticks that are learnt from at once
    round_shape: tuple[int, int]
    first_visits_jump: bool
    normalize: bool
    sampler: Uniform | None
    replays: tuple[int, int]  # the most updates in a round, and their batch size
    # Only `initial_state` reads these, so they need not make a program compile anew.
    placement: Parameters = field(compare=False)
    initial_value: float = field(compare=False)

    cued = False

    @classmethod
    def build(
        cls, config: Config, q: LinearQ, placement: Parameters, actions: int
    ) -> "LinearLearner":
        whole_episodes = config.bootstrap == "none"
        block = config.rollout if whole_episodes else 1
        reach = config.n_step + block - 1
        if config.trace_decay:
            fading = -math.log(max(config.gamma * config.trace_decay, 1e-9))
            reach = math.ceil(-math.log(FAINTEST_TRACE) / max(fading, 1e-9))
            reach = min(reach, LONGEST_TRACE)
        return cls(
            q=q,
            actions=actions,
            gamma=config.gamma,
            bootstrap=config.bootstrap,
            double=config.double,
            trace_decay=config.trace_decay or None,
            cut_traces=config.cut_traces,
            memory_rows=reach + (config.bootstrap == "taken"),
            block=block,
            round_shape=(config.rollout, config.envs),
            first_visits_jump=config.anneal
            and q.basis_name == "table"
            and not config.initial_value,
            normalize=config.normalize,
            sampler=Uniform(config.replay_rows, 1) if config.replay else None,
            replays=(math.ceil(config.round_steps / config.train_every), config.batch_size),
            placement=placement,
            initial_value=config.initial_value,
        )

    def initial_state(self, rng: np.random.Generator, example: Trajectory) -> LinearState:
        basis = self.q.basis
        weights = np.empty((1 + self.double, basis.size, self.actions), np.float32)
        weights[:] = self.initial_value * basis.weights_for_one()[:, None]
        recent = ring.empty_ring(example, self.memory_rows).steps
        offered = barred = terminal = None
        if example.mask is not None and self.q.basis_name == "table":
            offered, barred, terminal = MaskRecord.empty(basis.size, self.actions)
        return LinearState(
            parameters=self.placement | {"weights": weights},
            visits=np.zeros(weights.size, np.float32),
            load=np.zeros(weights.size, np.float32),
            size=np.zeros((), np.float32),
            recent=recent._replace(truncated=~recent.truncated),
            waiting=np.zeros(recent.reward.shape, bool),
            offered=offered,
            barred=barred,
            terminal=terminal,
            largest_reward=np.zeros((), np.float32),
            memory=self.sampler.empty(example) if self.sampler else None,
        )

    def draws(self, rng: np.random.Generator, rounds: int) -> dict[str, Array]:
        draws = {}
        if self.double:
            draws["coins"] = rng.integers(2, size=(rounds, *self.round_shape), dtype=np.int32)
        if self.sampler:
            draws["slots"] = self.sampler.draws(rng, rounds, *self.replays)
        return draws

    def learn(self, state: LinearState, steps: Trajectory, plan: Plan) -> tuple[LinearState, Stats]:
        parameters = state.parameters
        fit = Fit(parameters["weights"].ravel(), state.visits, state.load, state.size)

        def absorb(carry: Any, drawn: tuple[Trajectory, Array]) -> tuple[Any, Array]:
            (fit, recent, waiting), (new, coins) = carry, drawn
            real = jnp.ones_like(new.truncated) if new.idle is None else ~new.idle
            recent, waiting = jax.tree.map(
                lambda old, new: jnp.concatenate([old[self.block :], new]),
                (recent, waiting),
                (new, real & (plan.updates > 0)),
            )
            table = 0 if coins is None else coins[0]
            fit, waiting, sums = self._learn_recent(parameters, fit, recent, waiting, table, plan)
            return (fit, recent, waiting), sums

        blocks = jax.tree.map(
            lambda x: x.reshape(-1, self.block, *x.shape[1:]), (steps, plan.draws.get("coins"))
        )
        (fit, recent, waiting), sums = jax.lax.scan(
            absorb, (fit, state.recent, state.waiting), blocks
        )
        memory, masks = state.memory, MaskRecord(state.offered, state.barred, state.terminal)
        if self.sampler and memory:
            memory = self.sampler.add(memory, steps)
            fit = self._replay(parameters, fit, memory, plan)
        if masks.offered is not None:
            here = self.q.features(parameters, steps.observation)[..., 0]
            there = self.q.features(parameters, steps.next_observation)[..., 0]
            masks = masks.after(here, there, steps)
        weights = fit.weights.reshape(parameters["weights"].shape)
        largest_reward = jnp.maximum(state.largest_reward, jnp.abs(steps.reward).max())
        kept: tuple[Any, ...] = (recent, waiting, *masks, largest_reward, memory)
        count, loss, value = sums[:, :3].sum(0)
        share = plan.updates / jnp.maximum(count, 1)
        stats = Stats(loss * share, value * share, sums[:, 3].max())
        return LinearState(parameters | {"weights": weights}, *fit[1:], *kept), stats

    def _values(self, parameters: Parameters, fit: Fit, observation: Array, table: Array) -> Any:
        """The features, the values in the table being updated, and those in the other one."""
        features = self.q.features(parameters, observation)
        tables = self.q.tables(fit.weights.reshape(parameters["weights"].shape), features)
        if not self.double:
            return features, tables[0], tables[0]
        second = (table > 0)[..., None]
        return features, *(jnp.where(second, tables[1 - i], tables[i]) for i in (0, 1))

    def _next_value(
        self,
        parameters: Parameters,
        fit: Fit,
        steps: Trajectory,
        table: Array,
        plan: Plan,
        next_action: Array | None = None,
    ) -> Array:
        _, own, other = self._values(parameters, fit, steps.next_observation, table)
        epsilon = 0.0 if self.bootstrap == "greedy" else plan.epsilon
        expected = (other * policies.epsilon_greedy(own, steps.next_mask, epsilon)).sum(-1)
        if next_action is None:
            return expected
        # No action follows a time limit, so there Sarsa takes the one to be expected.
        return jnp.where(steps.ended, expected, policies.pick(other, next_action))

    def _learn_recent(
        self,
        parameters: Parameters,
        fit: Fit,
        recent: Trajectory,
        waiting: Array,
        table: Array,
        plan: Plan,
    ) -> tuple[Fit, Array, Array]:
        # Sarsa's newest row only says which action came next.
        lag = self.bootstrap == "taken"
        count = self.memory_rows - lag
        rows = jax.tree.map(lambda x: x[:count], recent)
        runs_on = targets.continues(rows, self.cut_traces)
        discount = targets.discounts(rows, self.gamma)
        first = count - 1 if self.trace_decay else 0  # traces need only the latest error
        late = jax.tree.map(lambda x: x[first:], rows)
        next_action = recent.action[first + 1 :] if lag else None
        next_value = self._next_value(parameters, fit, late, table, plan, next_action)
        target = targets.lambda_returns(late.reward, discount[first:], next_value, runs_on[first:])
        value = policies.pick(
            self._values(parameters, fit, late.observation, table)[1], late.action
        )
        if self.trace_decay:
            due = waiting[first:count]
            strength = due * targets.eligibility(self.trace_decay * discount * runs_on)
        else:
            # A return is known once it stops short, or once its step is about to be forgotten.
            stops = (~runs_on).at[-1].set(rows.ended[-1]) if count > 1 else rows.ended
            known = jax.lax.cummax(stops.astype(jnp.int8), reverse=True) > 0
            strength = due = waiting[:count] & (known | (np.arange(count) < self.block)[:, None])
            waiting = waiting.at[:count].set(waiting[:count] & ~due)
        error, value = jnp.where(due, target - value, 0), jnp.where(due, value, 0)
        features = self.q.features(parameters, rows.observation)
        fit = self._nudge(fit, features, rows.action, table, strength, error, plan)
        sums = (due.sum(), 0.5 * (error**2).sum(), value.sum(), jnp.abs(value).max())
        return fit, waiting, jnp.stack(sums).astype(jnp.float32)

    def _replay(self, parameters: Parameters, fit: Fit, memory: Memory, plan: Plan) -> Fit:
        """One-step updates on stored steps, as Dyna plans with a model."""
        assert self.sampler is not None
        slots, _ = self.sampler.sample(memory, plan.draws["slots"], plan.importance)
        batches = ring.read(memory.ring.steps, slots)

        def update(index: Array, fit: Fit) -> Fit:
            batch = jax.tree.map(lambda x: x[index], batches)
            table = (index + np.arange(self.replays[1])) % 2 if self.double else 0
            next_value = self._next_value(parameters, fit, batch, table, plan)
            target = batch.reward + targets.discounts(batch, self.gamma) * next_value
            features, values, _ = self._values(parameters, fit, batch.observation, table)
            strength = jnp.ones_like(target) if batch.idle is None else ~batch.idle
            error = target - policies.pick(values, batch.action)
            return self._nudge(fit, features, batch.action, table, strength, error, plan)

        return jax.lax.fori_loop(0, plan.updates, update, fit)

    def _nudge(
        self,
        fit: Fit,
        features: Array,
        action: Array,
        table: Array,
        strength: Array,
        error: Array,
        plan: Plan,
    ) -> Fit:
        """w ← w + α · strength · error · φ, summed over the steps given.

        Where updates meet in one weight, α is lowered so that together they never overshoot.
        """
        strength, count = strength.astype(jnp.float32), self.q.basis.size
        if not self.q.basis.sparse:
            size = jnp.maximum(fit.size, (features**2).sum(-1).max()) if self.normalize else 1.0
            chosen = jax.nn.one_hot(
                table * self.actions + action, (1 + self.double) * self.actions, dtype=jnp.float32
            )
            load = chosen * strength[..., None]
            rate = jnp.minimum(plan.learning_rate, 1 / load.reshape(-1, load.shape[-1]).sum(0))
            pushes = (load * error[..., None] * rate).reshape(-1, 1 + self.double, self.actions)
            change = jnp.einsum("nf,nta->tfa", features.reshape(-1, count), pushes)
            weights = fit.weights + change.ravel() / jnp.maximum(size, 1e-30)
            return fit._replace(weights=weights, size=jnp.float32(size))
        cell = ((jnp.asarray(table) * count)[..., None] + features) * self.actions + action[
            ..., None
        ]
        strength = jnp.broadcast_to(strength[..., None], cell.shape)
        load = fit.load.at[cell].add(strength, **IN_BOUNDS)
        met = load.at[cell].get(**IN_BOUNDS)
        rate, visits = plan.learning_rate, fit.visits
        if self.first_visits_jump:  # a running mean at first, which forgets the initial value
            visits = visits.at[cell].add(strength, **IN_BOUNDS)
            rate = jnp.maximum(rate, 1 / jnp.maximum(visits.at[cell].get(**IN_BOUNDS), 1))
        rate = jnp.minimum(rate, 1 / met) / (cell.shape[-1] if self.normalize else 1)
        weights = fit.weights.at[cell].add(rate * strength * error[..., None], **IN_BOUNDS)
        # Written from `met`, or XLA would copy the whole array to keep the read before it.
        return Fit(weights, visits, load.at[cell].set(jnp.minimum(met, 0), **IN_BOUNDS), fit.size)

    def interrupt(self, state: LinearState) -> LinearState:
        truncated = np.array(state.recent.truncated)
        truncated[-1] = True
        return state._replace(recent=state.recent._replace(truncated=truncated))

    def shipped(self, state: LinearState) -> Parameters:
        """A table remembers which actions were never legal, in case it is given no mask."""
        if state.offered is None:
            return state.parameters
        offered = np.asarray(state.offered)
        kept = offered | ~offered.any(-1, keepdims=True)
        return state.parameters | {
            "weights": np.where(kept, state.parameters["weights"], -np.inf),
            "needs_mask": MaskRecord(offered, state.barred, state.terminal).needs_mask(),
        }

    def gauges(self, state: LinearState) -> dict[str, float]:
        return {"largest_reward": float(np.asarray(state.largest_reward))}
