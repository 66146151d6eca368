"""The batches of a network with no core: single steps, with the later ones that a return needs."""

from functools import cached_property, partial

import jax
import numpy as np

from qwell.algorithms.batches import Batch, States, take_rows
from qwell.replay import frames, ring
from qwell.types import Array, Trajectory


class Transitions(Batch):
    def _read(self) -> Trajectory:
        return ring.windows(self.state.replay.steps, self.sampled, self.window)

    @cached_property
    def learnt(self) -> Trajectory:
        if self.length == self.window:
            return self.steps
        # Read again, since XLA would gather every row's observation before it took the first.
        learnt = ring.windows(self.state.replay.steps, self.slots, self.length)
        return learnt._replace(context=take_rows(self.steps.context, np.s_[: self.length]))

    @cached_property
    def predictions(self) -> list[Array]:
        observation = frames.fetch(self.state.frames, self.learnt.observation)
        return self.q.outputs(self.online, observation, self.policy, self._prediction_noise)

    @property
    def _return_steps(self) -> Trajectory:
        return self.steps

    def _states(self) -> States:
        outputs = partial(self._outputs, self.learnt.observation, self.policy)
        return States(outputs, self.learnt.mask, self.policy)

    def _next_states(self, rows: Array | None) -> States:
        steps, policy = self.steps, self._policy_of(self.steps)
        if rows is not None:
            steps, policy = ring.read(self.state.replay.steps, self.slots, rows), self.policy
        outputs = partial(self._outputs, steps.next_observation, policy)
        return States(outputs, steps.next_mask, policy)

    def _outputs(self, observation: Array, policy: Array | None, is_online: bool) -> list[Array]:
        parameters, noise = self._bootstrap_parameters(is_online), self._bootstrap_noise(is_online)

        def outputs(row: tuple[Array, Array | None]) -> list[Array]:
            stored, policy = row
            observation = frames.fetch(self.state.frames, stored)
            return self.q.outputs(parameters, observation, policy, noise)

        # One row of images at a time stays in the processor's cache.
        if self.q.preprocessor.images and len(observation) > 1:
            return jax.lax.map(outputs, (observation, policy))
        return outputs((observation, policy))
