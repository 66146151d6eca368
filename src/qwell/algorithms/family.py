"""A family of policies that weigh an exploration bonus differently (Badia et al. 2020)."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import jax
import jax.numpy as jnp
import numpy as np

from qwell import parts
from qwell.algorithms.learner_state import FamilyState, LearnerState
from qwell.maths import bandit, policies
from qwell.parts.declaring import refusing_faults, require_same_shapes, require_shape
from qwell.q_functions.neural import NetworkQ
from qwell.q_functions.preprocessing import Frames
from qwell.replay import frames
from qwell.types import Array, Context, ExplorationNoise, Parameters, Schedule, Trajectory

if TYPE_CHECKING:
    from jaxtyping import PyTree

    from qwell.algorithms.replay_storage import StepStorage
    from qwell.parts.encoders import Inputs

BONUS_BATCH = 64


class Family:
    """It runs a `Bonus` for `QLearning`, and chooses the policy that plays each episode."""

    def __init__(self, bonus: parts.Bonus, q: NetworkQ, num_envs: int) -> None:
        self._q, self._num_envs = q, num_envs
        self._one_frame = replace(q.preprocessor, stack=1)
        spec = parts.BonusSpec(
            self._one_frame.shapes,
            q.actions,
            num_envs,
            q.network.encoder,
            q.parts if q.parts.is_factored else None,
        )
        self._bonus = replace(bonus, spec=spec)

    def init(self, rng: np.random.Generator) -> FamilyState:
        with refusing_faults(self._bonus):
            bonus = self._bonus.init(rng)
        return FamilyState(
            bonus=bonus,
            bandit=bandit.empty_bandit(self._num_envs),
            policies=np.zeros(self._num_envs, np.float32),
            mean_reward=np.zeros((), np.float32),
        )

    def draw(
        self, rng: np.random.Generator, shape: tuple[int, int, int], gamma: float
    ) -> dict[str, Array]:
        rollouts, updates, _ = shape
        explore, uniform = rng.random((2, rollouts, self._num_envs), np.float32)
        chance = bandit.EPSILON if self._bonus.bandit else 1
        return {
            "arms": np.stack([explore < chance, uniform], 1),
            "curious_policies": rng.integers(1, self._bonus.family, size=shape).astype(np.float32),
            "bonus_steps": rng.integers(
                2**31, size=(rollouts, updates, BONUS_BATCH), dtype=np.int32
            ),
            "gammas": np.tile(np.float32(self._bonus.gammas(gamma)), (rollouts, 1)),
        }

    def _inputs(self, parameters: Parameters, observation: Array | Frames) -> Inputs:
        stacks = self._one_frame.as_frames(observation)
        return self._one_frame.encode(parameters, tuple(part[..., -1:, :] for part in stacks))

    def _with_inputs(
        self, parameters: Parameters, steps: Trajectory, store: frames.FrameStore | None
    ) -> Trajectory:
        return steps._replace(
            observation=self._inputs(parameters, frames.fetch(store, steps.observation)),
            next_observation=self._inputs(parameters, frames.fetch(store, steps.next_observation)),
        )

    def _reward(self, state: PyTree, reached: Inputs, stored: Array) -> Array:
        reward = self._bonus.reward(state, reached, stored.ravel())
        require_shape(self._bonus, "rewards", reward, (stored.size,))
        return reward.reshape(stored.shape)

    def observe(
        self, learner: LearnerState, steps: Trajectory, schedule: Schedule
    ) -> tuple[LearnerState, Array]:
        """Show the bonus a rollout, and give each environment the policy for its next episode."""
        assert steps.context is not None
        state, policy = _state_of(learner), steps.context.policy
        steps = self._with_inputs(learner.parameters, steps, None)
        is_curious = self._q.beta(policy) >= self._bonus.beta / 4
        bonus, stored = self._bonus.observe(state.bonus, steps, is_curious)
        require_same_shapes(self._bonus, "a state", bonus, state.bonus)
        require_shape(self._bonus, "numbers to store", stored, policy.shape)
        earned = self._reward(bonus, steps.next_observation, stored).mean()

        is_last = steps.is_last if steps.is_padding is None else steps.is_last & ~steps.is_padding
        tried = bandit.record(state.bandit, policy, steps.reward, steps.is_first, is_last)
        scores = jnp.tile(bandit.scores(tried, self._bonus.family), (self._num_envs, 1))
        noise = ExplorationNoise(*schedule.draws["arms"])
        chosen = policies.sample_epsilon_greedy(scores, None, noise).astype(jnp.float32)
        mean_reward = state.mean_reward + 0.1 * (earned - state.mean_reward)
        return learner._replace(family=FamilyState(bonus, tried, chosen, mean_reward)), stored

    def relabel(
        self, learner: LearnerState, steps: Trajectory, slots: Array, curious: Array
    ) -> tuple[Trajectory, Array]:
        """Replayed steps with their intrinsic rewards, and perhaps twice, for two policies.

        `curious` is the second policy for each sample that policy 0 played.
        """
        assert steps.context is not None
        reached = frames.fetch(learner.frames, steps.next_observation[..., -1:])
        inputs = self._inputs(learner.parameters, reached)
        reward = self._reward(_state_of(learner).bonus, inputs, steps.intrinsic_reward)
        own, steps = steps.context.policy, steps._replace(intrinsic_reward=reward)
        if not self._bonus.cross_train:
            return steps, slots
        twice = jax.tree.map(lambda x: jnp.concatenate([x, x], 1), steps)
        policy = jnp.concatenate([0 * own, jnp.where(own > 0, own, curious)], 1)
        return twice._replace(context=twice.context._replace(policy=policy)), jnp.tile(slots, 2)

    def learn(
        self, learner: LearnerState, storage: StepStorage, schedule: Schedule
    ) -> LearnerState:
        """Train the bonus on uniform samples: priorities would make rare states look common."""

        def update(index: Array, bonus: PyTree) -> PyTree:
            steps = storage.uniform_steps(learner.replay, schedule.draws["bonus_steps"][index])
            is_valid = frames.usable(learner.frames, steps)
            steps = self._with_inputs(learner.parameters, steps, learner.frames)
            updated = self._bonus.update(bonus, steps, jnp.broadcast_to(is_valid, BONUS_BATCH))
            require_same_shapes(self._bonus, "a state", updated, bonus)
            return updated

        bonus = jax.lax.fori_loop(0, schedule.updates, update, _state_of(learner).bonus)
        return learner._replace(family=_state_of(learner)._replace(bonus=bonus))

    def for_acting(self, learner: LearnerState) -> Parameters:
        state = _state_of(learner)
        return {"per_env": state.policies, "bonus": self._bonus.for_acting(state.bonus)}

    def with_novelty(
        self, parameters: Parameters, bonus: PyTree, here: Frames, context: Context
    ) -> Context:
        """Give a curious policy each state's novelty as an input, to predict the bonus beyond."""
        novelty = self._bonus.novelty(bonus, self._inputs(parameters, here))
        if novelty is None:
            return context
        require_shape(self._bonus, "a novelty", novelty, (context.policy.size,))
        return context._replace(
            novelty=(context.policy > 0) * novelty.reshape(context.policy.shape)
        )

    def metrics(self, learner: LearnerState) -> dict[str, float]:
        state = _state_of(learner)
        metrics = {"intrinsic_reward": float(np.asarray(state.mean_reward))}
        arms = np.asarray(state.bandit.arms)
        if self._bonus.bandit and (pulled := arms[arms >= 0]).size:
            metrics["member_mean"] = float(pulled.mean())
            metrics["member_favourite"] = float(np.bincount(pulled).argmax())
        return metrics


def _state_of(learner: LearnerState) -> FamilyState:
    assert learner.family is not None
    return learner.family
