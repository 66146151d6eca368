"""How `QLearning` lays its steps out in the replay buffer: one in each slot, or a whole rollout."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import jax
import jax.numpy as jnp
import numpy as np

from qwell.algorithms.learner_state import LearnerState
from qwell.parts.declaring import require_same_shapes
from qwell.parts.replay import Buffer, LatestRollout, Replay
from qwell.parts.targets import Lambda, TargetRule
from qwell.q_functions.neural import NetworkQ
from qwell.replay import frames, ring
from qwell.types import Array, Trajectory


@dataclass(frozen=True)
class StepStorage:
    """A slot holds one step."""

    q: NetworkQ
    replay: Replay
    target: TargetRule
    num_envs: int
    rollout: int

    @property
    def is_on_policy(self) -> bool:
        return isinstance(self.replay, LatestRollout)

    @property
    def returns_span_rollout(self) -> bool:
        return self.is_on_policy and isinstance(self.target, Lambda)

    @property
    def slot_steps(self) -> int:
        return 1

    @property
    def sample_steps(self) -> int:
        """The consecutive steps that one sample needs."""
        return self.rollout if self.returns_span_rollout else self.target.n

    @property
    def learnt_steps(self) -> int:
        """How many of a sample's steps get a target."""
        return 1

    @property
    def window(self) -> int:
        """The consecutive slots that one sample needs."""
        return math.ceil(self.sample_steps / self.slot_steps)

    @property
    def kept_steps(self) -> int:
        """For each environment."""
        if self.is_on_policy:
            return self.rollout
        reach = self.window * self.slot_steps
        return ring.rows_for(self.replay.size, self.num_envs, self.rollout, reach)

    @cached_property
    def sampler(self) -> Replay:
        """The `Replay` part, with the sizes filled in that it cannot know by itself."""
        if not isinstance(self.replay, LatestRollout):
            return self.replay
        return replace(self.replay, slots=self.num_envs * self.rollout // self.slot_steps)

    def empty(self, example: Trajectory) -> tuple[ring.Ring, frames.FrameStore | None]:
        store, preprocessor = None, self.q.preprocessor
        if self.q.history:
            rows = np.zeros((*example.reward.shape, len(preprocessor.categories)), np.float32)
            example = example._replace(observation=rows, next_observation=rows)
        if self.q.has_family:
            example = example._replace(intrinsic_reward=example.reward)
        if self.q.keeps_frames:
            size = frames.capacity(
                steps=self.kept_steps * self.num_envs,
                rollout_steps=self.rollout * self.num_envs,
                num_envs=self.num_envs,
                stack=preprocessor.stack,
                frame_bytes=preprocessor.frame_bytes,
            )
            parts = preprocessor.split(example.observation)
            store = frames.empty_store(parts, size, self.num_envs, preprocessor.stack)
            stacks = np.zeros((self.rollout, self.num_envs, preprocessor.stack), np.int32)
            example = example._replace(observation=stacks, next_observation=stacks)
        return ring.empty_ring(self._pack(example), self.kept_steps // self.slot_steps), store

    def add(self, state: LearnerState, steps: Trajectory) -> LearnerState:
        """Store a rollout, [time, env]."""
        if state.frames:
            now, following = map(
                self.q.preprocessor.split, (steps.observation, steps.next_observation)
            )
            store, now, following = frames.add(state.frames, now, following, steps.is_first)
            state = state._replace(frames=store)
            steps = steps._replace(observation=now, next_observation=following)
        steps = self._pack(steps)
        rows = len(steps.reward)
        sampler = self.sampler.add(state.sampler, Buffer(state.replay, self.window), rows)
        require_same_shapes(self.replay, "a state", sampler, state.sampler)
        if self.is_on_policy:  # returns must stop at the last row, and not wrap round to the first
            replay = ring.interrupt(state.replay._replace(steps=steps, filled=jnp.int32(rows)))
        else:
            replay = ring.append(state.replay, steps)
        return state._replace(replay=replay, sampler=sampler)

    def _pack(self, steps: Trajectory) -> Trajectory:
        context = steps.context if self.q.has_family else None
        return steps._replace(is_first=None, context=context, core_state=None)

    def uniform_steps(self, stored: ring.Ring, draws: Array) -> Trajectory:
        """One step for each of the random integers."""
        return ring.read(stored.steps, ring.uniform_slots(stored, draws, 1))


class RolloutStorage(StepStorage):
    """A slot holds an environment's whole rollout, so that a core's state is stored only once."""

    @property
    def slot_steps(self) -> int:
        return self.rollout

    @property
    def sample_steps(self) -> int:
        return self.learnt_steps + (0 if self.is_on_policy else self.replay.burn_in)

    @property
    def learnt_steps(self) -> int:
        return self.rollout if self.is_on_policy else self.replay.sequence_length

    def _pack(self, steps: Trajectory) -> Trajectory:
        assert steps.core_state is not None
        packed = jax.tree.map(lambda x: x.swapaxes(0, 1)[None], steps._replace(core_state=None))
        return packed._replace(core_state=steps.core_state[None, :, -self.q.core_size :])

    def uniform_steps(self, stored: ring.Ring, draws: Array) -> Trajectory:
        slots = ring.uniform_slots(stored, draws // self.rollout, 1)
        rollouts = ring.read(stored.steps._replace(core_state=None), slots)
        return jax.tree.map(lambda x: x[np.arange(len(draws)), draws % self.rollout], rollouts)
