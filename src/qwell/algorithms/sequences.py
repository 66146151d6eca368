"""The batches of a recurrent network.

Each sequence is replayed from its stored state, after a burn-in (Kapturowski et al. 2019).
"""

from collections.abc import Callable
from functools import cache, cached_property

import jax
import jax.numpy as jnp
import numpy as np

from qwell.algorithms.batches import Batch, States, take_rows
from qwell.replay import frames, ring
from qwell.types import Array, Context, Parameters, Trajectory


class Sequences(Batch):
    def _read(self) -> Trajectory:
        stored = self.state.replay.steps._replace(core_state=None)
        rollouts = ring.windows(stored, self.sampled, -(-self.window // stored.reward.shape[2]))

        def end_to_end(x: Array) -> Array:
            return x.swapaxes(1, 2).reshape(-1, len(self.sampled), *x.shape[3:])[: self.window]

        return jax.tree.map(end_to_end, rollouts)

    @cached_property
    def learnt(self) -> Trajectory:
        # An interruption marks a whole slot as last, so the next row says where episodes end.
        steps = take_rows(self.steps, np.s_[-self.length :])
        assert steps.is_first is not None
        is_last = jnp.concatenate([steps.is_first[1:], jnp.zeros_like(steps.is_first[:1])])
        return steps._replace(is_last=is_last)

    @cached_property
    def predictions(self) -> list[Array]:
        return self._online_replay[0]

    @property
    def _return_steps(self) -> Trajectory:
        return self.learnt

    def _states(self) -> States:
        return States(lambda is_online: self._outputs(is_online)[0], self.learnt.mask, self.policy)

    def _next_states(self, rows: Array | None) -> States:
        def at_rows[Tree](tree: Tree) -> Tree:
            columns = np.arange(len(self.slots))
            return tree if rows is None else jax.tree.map(lambda x: x[rows, columns], tree)

        mask = at_rows(self.learnt.next_mask)
        return States(lambda is_online: at_rows(self._outputs(is_online)[1]), mask, self.policy)

    def _unroll(
        self, parameters: Parameters, steps: Trajectory, state: Array, noise: Array | None
    ) -> tuple[list[Array], Array]:
        observation, context = frames.fetch(self.state.frames, steps.observation), steps.context
        assert context is not None
        if self.family:
            bonus = self.family.for_acting(self.state)["bonus"]
            context = self.family.with_novelty(parameters, bonus, observation, context)
        return self.q.unroll(parameters, observation, steps.is_first, context, state, noise)

    def _replay(self, parameters: Parameters, noise: Array | None) -> tuple[list[Array], Array]:
        """The outputs at the rows after the burn-in, and the core's states after those rows."""
        state = ring.read(self.state.replay.steps, self.slots).core_state
        if self.window > self.length:
            burn_in = take_rows(self.steps, np.s_[: -self.length])
            state = self._unroll(jax.lax.stop_gradient(parameters), burn_in, state, noise)[1][-1]
        return self._unroll(parameters, self.learnt, state, noise)

    @cached_property
    def _online_replay(self) -> tuple[list[Array], Array]:
        return self._replay(self.online, self._prediction_noise)

    @cached_property
    def _outputs(self) -> Callable[[bool], tuple[list[Array], list[Array]]]:
        return cache(self._outputs_here_and_next)

    def _outputs_here_and_next(self, is_online: bool) -> tuple[list[Array], list[Array]]:
        """The outputs at each row's observation, and at its next observation."""
        parameters, steps = self._bootstrap_parameters(is_online), self.learnt
        if is_online or self.state.target is None:
            noise = self._prediction_noise
            outputs, states = jax.lax.stop_gradient(self._online_replay)
        else:
            noise = self._bootstrap_noise(is_online)
            outputs, states = self._replay(parameters, noise)

        def one_more_step(rows: slice) -> list[Array]:
            last, state = take_rows((steps, states), rows)
            assert last.context is not None
            step = last._replace(
                observation=last.next_observation,
                is_first=jnp.zeros_like(last.is_last),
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
