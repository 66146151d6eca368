"""A family of policies that weigh an exploration bonus differently (Badia et al. 2020)."""

from dataclasses import replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from qwell.algorithms.batches import Batch
from qwell.maths import bandit, policies
from qwell.parts.bonuses import Bonus, BonusSpec
from qwell.parts.declaring import require_shape
from qwell.parts.encoders import Inputs
from qwell.q_functions.neural import NetworkQ
from qwell.q_functions.preprocessing import Frames
from qwell.replay import frames
from qwell.types import Array, Context, ExplorationNoise, Parameters, Schedule, Trajectory

BONUS_BATCH = 64


class FamilyState(NamedTuple):
    bonus: Any
    bandit: bandit.Bandit
    policies: Array  # [env]: for each one's next episode
    mean_reward: Array  # of recent intrinsic ones


class Family:
    """Its methods take a `LearnerState`, of which they change only the `family`."""

    def __init__(self, bonus: Bonus, q: NetworkQ, num_envs: int) -> None:
        self._q, self._num_envs = q, num_envs
        self._one_frame = replace(q.preprocessor, stack=1)
        spec = BonusSpec(self._one_frame.shapes, q.actions, num_envs, q.network.encoder)
        self._bonus = replace(bonus, spec=spec)

    def init(self, rng: np.random.Generator) -> FamilyState:
        return FamilyState(
            bonus=self._bonus.init(rng),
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
            "lent": rng.integers(1, self._bonus.family, size=shape).astype(np.float32),
            "bonus_steps": rng.integers(
                2**31, size=(rollouts, updates, BONUS_BATCH), dtype=np.int32
            ),
            "gammas": np.tile(np.float32(self._bonus.gammas(gamma)), (rollouts, 1)),
        }

    def _inputs(self, parameters: Parameters, observation: Array | Frames) -> Inputs:
        stacks = self._one_frame.as_frames(observation)
        return self._one_frame.encode(parameters, tuple(part[..., -1:, :] for part in stacks))

    def _with_inputs(self, parameters: Parameters, steps: Trajectory, store: Any) -> Trajectory:
        return steps._replace(
            observation=self._inputs(parameters, frames.fetch(store, steps.observation)),
            next_observation=self._inputs(parameters, frames.fetch(store, steps.next_observation)),
        )

    def _reward(self, state: Any, reached: Inputs, stored: Array) -> Array:
        reward = self._bonus.reward(state, reached, stored.ravel())
        require_shape(self._bonus, "rewards", reward, (stored.size,))
        return reward.reshape(stored.shape)

    def observe(
        self, learner: Any, steps: Trajectory, schedule: Schedule
    ) -> tuple[FamilyState, Array]:
        """Show the bonus a rollout, and give each environment the policy for its next episode."""
        assert steps.context is not None
        state, policy = learner.family, steps.context.policy
        steps = self._with_inputs(learner.parameters, steps, None)
        is_curious = self._q.beta(policy) >= self._bonus.beta / 4
        bonus, stored = self._bonus.observe(state.bonus, steps, is_curious)
        require_shape(self._bonus, "numbers to store", stored, policy.shape)
        earned = self._reward(bonus, steps.next_observation, stored).mean()

        is_last = steps.is_last if steps.is_padding is None else steps.is_last & ~steps.is_padding
        tried = bandit.record(state.bandit, policy, steps.reward, steps.is_first, is_last)
        scores = jnp.tile(bandit.scores(tried, self._bonus.family), (self._num_envs, 1))
        noise = ExplorationNoise(*schedule.draws["arms"])
        chosen = policies.sample_epsilon_greedy(scores, None, noise).astype(jnp.float32)
        mean_reward = state.mean_reward + 0.1 * (earned - state.mean_reward)
        return FamilyState(bonus, tried, chosen, mean_reward), stored

    def relabel(
        self, learner: Any, steps: Trajectory, slots: Array, lent: Array
    ) -> tuple[Trajectory, Array]:
        """Replayed steps with their intrinsic rewards, and perhaps twice, for two policies.

        `lent` is the curious policy for a sample that the first one played.
        """
        assert steps.context is not None
        reached = frames.fetch(learner.frames, steps.next_observation[..., -1:])
        inputs = self._inputs(learner.parameters, reached)
        reward = self._reward(learner.family.bonus, inputs, steps.intrinsic_reward)
        own, steps = steps.context.policy, steps._replace(intrinsic_reward=reward)
        if not self._bonus.cross_train:
            return steps, slots
        twice: Any = jax.tree.map(lambda x: jnp.concatenate([x, x], 1), steps)
        policy = jnp.concatenate([0 * own, jnp.where(own > 0, own, lent)], 1)
        return twice._replace(context=twice.context._replace(policy=policy)), jnp.tile(slots, 2)

    def learn(self, learner: Any, batch_type: type[Batch], schedule: Schedule) -> FamilyState:
        """Steps are drawn evenly. By priority, a rare state would grow stale unvisited."""

        def update(index: Array, bonus: Any) -> Any:
            steps = batch_type.uniform_steps(learner.replay, schedule.draws["bonus_steps"][index])
            is_valid = frames.usable(learner.frames, steps)
            steps = self._with_inputs(learner.parameters, steps, learner.frames)
            return self._bonus.update(bonus, steps, is_valid)

        bonus = jax.lax.fori_loop(0, schedule.updates, update, learner.family.bonus)
        return learner.family._replace(bonus=bonus)

    def for_acting(self, state: Any) -> Parameters:
        return {"per_env": state.policies, "bonus": self._bonus.for_acting(state.bonus)}

    def with_novelty(
        self, parameters: Parameters, bonus: Any, here: Frames, context: Context
    ) -> Context:
        """Told how new a state is, a curious policy can expect more that is new beyond it."""
        novelty = self._bonus.novelty(bonus, self._inputs(parameters, here))
        if novelty is None:
            return context
        return context._replace(
            novelty=(context.policy > 0) * novelty.reshape(context.policy.shape)
        )

    def metrics(self, state: Any) -> dict[str, float]:
        metrics = {"intrinsic_reward": float(np.asarray(state.mean_reward))}
        arms = np.asarray(state.bandit.arms)
        if self._bonus.bandit and (pulled := arms[arms >= 0]).size:
            metrics["member_mean"] = float(pulled.mean())
            metrics["member_favourite"] = float(np.bincount(pulled).argmax())
        return metrics
