"""Learning from sequences, each replayed from its stored state (Kapturowski et al. 2019).

Replay holds a copy's whole round as one slot, so that a state is stored once a round.
"""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from qwell.learners.deep import DeepState, Exercise, Marks
from qwell.learners.explorer import Explorer
from qwell.maths import policies, targets
from qwell.maths.values import Scalar, Units
from qwell.models.recurrent import NO_REWARDS, RecurrentQ
from qwell.replay import frames, ring
from qwell.types import Array, Cue, Parameters, Plan, Trajectory

MAX_SHARE = 0.9  # η: a sequence's priority is this much its largest error, and the rest its mean


def _rows(tree: Any, rows: slice) -> Any:
    return jax.tree.map(lambda x: x[rows], tree)


def _following(x: Array) -> Array:
    """Each row's successor, and zeros after the last."""
    return jnp.concatenate([x[1:], jnp.zeros_like(x[:1])])


@dataclass(frozen=True)
class Sequences:
    q: RecurrentQ
    kind: Scalar
    gammas: tuple[float, ...]  # each member's
    burn_in: int
    length: int
    n_step: int
    double: bool
    trace_decay: float | None
    retrace: bool
    cut_traces: bool
    explorer: Explorer | None = None

    def initial_parameters(self) -> Parameters:
        return {"rewards": NO_REWARDS.copy()}

    def pack(self, parameters: Parameters, steps: Trajectory) -> tuple[Parameters, Trajectory]:
        assert steps.cue is not None
        told, (least, most) = steps.cue.begun > 0, parameters["rewards"]
        least = jnp.where(told, steps.cue.reward, least).min(initial=least)
        most = jnp.where(told, steps.cue.reward, most).max(initial=most)
        packed = jax.tree.map(lambda x: x.swapaxes(0, 1)[None], steps._replace(carry=None))
        packed = packed._replace(carry=jnp.asarray(steps.carry)[None, :, -self.q.core_size :])
        return parameters | {"rewards": jnp.stack([least, most])}, packed

    def values(self, outputs: Array, units: Units) -> Array:
        return outputs[..., 0]

    def window(self, stored: Trajectory, slots: Array) -> tuple[Trajectory, Array]:
        """Steps [time, batch], and the state that they were begun in."""
        rows = self.burn_in + self.length
        rounds = ring.windows(stored, slots, -(-rows // stored.reward.shape[2]))
        steps = jax.tree.map(
            lambda x: x.swapaxes(1, 2).reshape(-1, len(slots), *x.shape[3:])[:rows],
            rounds._replace(carry=None),
        )
        return steps, jnp.asarray(rounds.carry)[0]

    def prepare(self, state: DeepState, slots: Array, plan: Plan) -> tuple[Exercise, Array]:
        def exercise(flat: Array, index: Array) -> tuple[Marks, Array]:
            window, core = self.window(state.memory.ring.steps, slots[index])
            if self.explorer:
                lent = plan.draws["lent"][index]
                window = self.explorer.recast(state.parameters, window, state.frames, lent)
            online = state.parameters | {"weights": flat}
            old = None if state.target is None else online | {"weights": state.target}
            readings = window.reward.shape[1] // len(core)  # of each sequence
            marks, returns = self.marks(
                online, old, window, jnp.tile(core, (readings, 1)), state.frames
            )
            losses, errors, values = (x.reshape(readings, -1, *x.shape[1:]) for x in marks)
            return Marks(losses.mean(0), errors.max(0), values[0]), returns

        return exercise, jnp.ones((), jnp.float32)

    def _replay(
        self, parameters: Parameters, window: Trajectory, core: Array, store: Any
    ) -> tuple[Array, Array]:
        """The outputs at the rows after the burn-in, and the returns on offer after them."""
        q, fixed = self.q, jax.lax.stop_gradient(parameters)
        early, steps = (_rows(window, rows) for rows in np.s_[: self.burn_in, self.burn_in :])
        if self.burn_in:
            core = q.unroll(fixed, frames.fetch(store, early.observation), early.cue, core)[1][-1]
        outputs, cores = q.unroll(
            parameters, frames.fetch(store, steps.observation), steps.cue, core
        )

        def one_more_step(rows: slice) -> Array:
            last, core = _rows((steps, jax.lax.stop_gradient(cores)), rows)
            action = last.action.astype(jnp.float32)
            cue = Cue(jnp.ones_like(action), action, last.reward, last.cue.member)
            stacks, cue, core = jax.tree.map(
                lambda x: x.reshape(1, -1, *x.shape[2:]), (last.next_observation, cue, core)
            )
            beyond = q.unroll(fixed, frames.fetch(store, stacks), cue, core[0])[0]
            return beyond.reshape(-1, *outputs.shape[1:])

        # The next row is the next state, unless a time limit or a restart came between.
        following = jnp.concatenate([jax.lax.stop_gradient(outputs[1:]), one_more_step(np.s_[-1:])])
        cut = (
            _following(steps.cue.begun == 0) & (steps.terminated < 1) & frames.usable(store, steps)
        )
        following = jax.lax.cond(
            cut.any(),
            lambda: jnp.where(cut[..., None, None], one_more_step(np.s_[:]), following),
            lambda: following,
        )
        return outputs, q.returns(fixed, following, steps.cue.member)

    def marks(
        self,
        online: Parameters,
        old: Parameters | None,
        window: Trajectory,
        core: Array,
        store: Any,
    ) -> tuple[Marks, Array]:
        q, steps = self.q, _rows(window, np.s_[self.burn_in :])
        member, units = steps.cue.member, q.units(online, steps.cue.member)
        outputs, own = self._replay(online, window, core, store)
        offered = own if old is None else self._replay(old, window, core, store)[1]
        policy = policies.greedy(q.blend(own if self.double else offered, member), steps.next_mask)
        returns = self._returns(steps, policy, offered, Units(*online["units"]).value)
        target = self.kind.output_for(returns, units)
        taken = policies.pick(outputs.swapaxes(-1, -2), steps.action[..., None])
        losses, errors = self.kind.loss(taken[..., None], target, units)
        counts = jnp.broadcast_to(frames.usable(store, steps), member.shape)
        errors = counts * q.blend(errors[..., None, :], member)[..., 0]
        priorities = MAX_SHARE * errors.max(0) + (1 - MAX_SHARE) * errors.mean(0)
        # The log's values are of the environment's rewards alone.
        plain = counts & (q.split | (member == 0))
        values = jnp.where(plain, self.kind.mean(taken[..., None], units)[..., 0], 0)
        value = jnp.full((len(core), 1), values.sum() / jnp.maximum(plain.sum(), 1))
        return Marks((counts * losses.sum(-1)).mean(0), priorities, value), returns

    def _returns(self, steps: Trajectory, policy: Array, offered: Array, unit: Array) -> Array:
        """[time, batch, networks], in the environment's units."""
        assert steps.cue is not None
        member, reward = steps.cue.member, steps.reward[..., None]
        if steps.novelty is not None:
            bonus = unit * steps.novelty[..., None]
            mixed = reward + self.q.beta(member)[..., None] * bonus
            reward = jnp.concatenate([reward, bonus], -1) if self.q.split else mixed
        gamma = jnp.asarray(self.gammas, jnp.float32)[member.astype(jnp.int32)]
        discount = jnp.broadcast_to(targets.discounts(steps, gamma)[..., None], reward.shape)
        next_value = (policy[..., None] * offered).sum(-2)
        runs_on = _following((steps.cue.begun > 0) & (steps.on_policy | (not self.cut_traces)))
        if self.trace_decay is None:
            return targets.n_step_returns(
                reward, discount, next_value, runs_on[..., None], self.n_step
            )
        trace = self.trace_decay * runs_on[..., None]
        if not self.retrace:
            return targets.lambda_returns(reward, discount, next_value, trace)
        # The target policy is greedy, so min(1, π/μ) is π itself, whatever μ was.
        next_action = _following(steps.action)
        trace *= policies.pick(policy, next_action)[..., None]
        next_taken = policies.pick(offered.swapaxes(-1, -2), next_action[..., None])
        return targets.retrace(reward, discount, next_value, next_taken, trace)
