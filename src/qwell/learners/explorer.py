"""Deep exploration: the networks behind the intrinsic reward, and the choice among a family."""

import dataclasses
import itertools
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from qwell import bandit, novelty, policies
from qwell.learners.descent import Descent
from qwell.models.mlp import Mlp
from qwell.models.network import NetworkQ
from qwell.replay import frames, ring
from qwell.types import Array, Dice, Parameters, Plan, Trajectory

EMBEDDING, CLASSIFIER, DISTILLED = 32, 128, 128  # widths
LEARNING_RATE = 5e-4
WEIGHT_DECAY = 1e-5
TRAINED_ROWS = 5  # of each sampled sequence
DESCENT = Descent(clip_norm=40.0)


def family(size: int, beta: float, gamma: float, least_gamma: float) -> tuple[Any, Any]:
    """Each member's β and γ, from the first, which only exploits, to the most curious."""
    index = np.arange(size)
    betas = beta / (1 + np.exp(-10 * (2 * index - (size - 2)) / max(size - 2, 1)))
    betas[-1], betas[0] = beta, 0
    share = index / max(size - 1, 1)
    gammas = 1 - (1 - gamma) ** (1 - share) * (1 - min(least_gamma, gamma)) ** share
    return tuple(betas.tolist()), tuple(gammas.tolist())


class ExplorerState(NamedTuple):
    weights: tuple[Array, Array, Array]  # the embedding, its classifier, and the predictor
    random: Array  # the weights of the network that is predicted
    optimizers: Any
    episodic: novelty.Episodic
    errors: novelty.Moments
    bandit: bandit.Bandit
    reward: Array  # the mean of recent intrinsic ones


@dataclass(frozen=True)
class Explorer:
    q: NetworkQ
    members: int
    episodic_size: int
    learn_embedding: bool
    use_bandit: bool
    lent_share: float

    def _tower(self, outputs: int) -> NetworkQ:
        """It sees one frame, and has the Q-network's convolutions and first layer."""
        plain = {field.name: getattr(self.q, field.name) for field in dataclasses.fields(NetworkQ)}
        parts: dict[str, Any] = {
            "dueling": False,
            "layer_norm": False,
            "stack": 1,
            "hidden": self.q.hidden[:1],
        }
        parts["actions"] = outputs
        return NetworkQ(**plain | parts)

    @cached_property
    def _embedding(self) -> NetworkQ:
        return self._tower(EMBEDDING)

    @cached_property
    def _distilled(self) -> NetworkQ:
        return self._tower(DISTILLED)

    @cached_property
    def _classifier(self) -> Mlp:
        return Mlp(2 * EMBEDDING, (CLASSIFIER,), self.q.actions, 1, False, False, False)

    def initial_state(self, rng: np.random.Generator, copies: int) -> ExplorerState:
        parts = (self._embedding, self._classifier, self._distilled, self._distilled)
        embedding, classifier, predictor, random = (part.initial_weights(rng) for part in parts)
        weights = (embedding, classifier, predictor)
        zeros = [np.zeros((), np.float32) for _ in range(4)]
        return ExplorerState(
            weights,
            random,
            tuple(map(DESCENT.initial_state, weights)),
            novelty.empty_episodic(copies, self.episodic_size, EMBEDDING),
            novelty.Moments(*zeros[:3]),
            bandit.empty_bandit(copies),
            zeros[3],
        )

    def draws(self, rng: np.random.Generator, batches: tuple[int, ...], copies: int) -> Parameters:
        chance = bandit.EPSILON if self.use_bandit else 1
        explore, pick = rng.random((2, batches[0], copies), np.float32)
        lent = np.where(
            rng.random(batches) < self.lent_share, rng.integers(self.members, size=batches), -1
        )
        arms = np.stack([explore < chance, pick], 1)
        return {"arms": arms.astype(np.float32), "lent": lent.astype(np.float32)}

    def _embed(self, parameters: Parameters, weights: Array, seen: Any) -> Array:
        return self._embedding.outputs(parameters | {"weights": weights}, seen)[..., 0]

    def _surprise(
        self, parameters: Parameters, predictor: Array, random: Array, seen: Any
    ) -> Array:
        guess, truth = (
            self._distilled.outputs(parameters | {"weights": weights}, seen)[..., 0]
            for weights in (predictor, random)
        )
        return ((guess - truth) ** 2).sum(-1)

    def take_in(
        self, state: ExplorerState, parameters: Parameters, steps: Trajectory, plan: Plan
    ) -> tuple[ExplorerState, Array, Array]:
        """A round's intrinsic rewards, and the member that each copy's next episode goes to."""
        assert steps.cue is not None
        embedding, _, predictor = state.weights
        seen, begun = (steps.observation, steps.next_observation), steps.cue.begun
        here, reached = (self._embed(parameters, embedding, each) for each in seen)
        episodic, rewards = novelty.episodic_rewards(state.episodic, here, reached, begun)
        surprise = self._surprise(parameters, predictor, state.random, steps.next_observation)
        errors, factors = novelty.lifelong_factors(state.errors, surprise)
        rewards *= factors
        ended = steps.ended if steps.idle is None else steps.ended & ~steps.idle
        tried = bandit.record(state.bandit, steps.cue.member, steps.reward, begun, ended)
        dice = Dice(*plan.draws["arms"])
        scores = jnp.broadcast_to(
            bandit.scores(tried, self.members), (len(dice.pick), self.members)
        )
        members = policies.behave(scores, None, dice)[0].astype(jnp.float32)
        reward = state.reward + jnp.maximum(rewards.size / errors.samples, 0.1) * (
            rewards.mean() - state.reward
        )
        state = state._replace(episodic=episodic, errors=errors, bandit=tried, reward=reward)
        return state, rewards, members

    def improve(
        self,
        state: ExplorerState,
        parameters: Parameters,
        stored: Trajectory,
        store: Any,
        slots: Array,
        plan: Plan,
    ) -> ExplorerState:
        """Teach the embedding to tell which action was taken, and the predictor to predict."""

        def loss(weights: Any, index: Array) -> Array:
            embedding, classifier, predictor = weights
            rounds = ring.read(stored._replace(carry=None), slots[index])
            steps = jax.tree.map(lambda x: x[:, -TRAINED_ROWS:], rounds)
            stacks = (steps.observation, steps.next_observation)
            now, then = (frames.fetch(store, stack[..., -1:]) for stack in stacks)
            losses = self._surprise(parameters, predictor, state.random, then)
            if self.learn_embedding:
                pair = jnp.concatenate(
                    [self._embed(parameters, embedding, x) for x in (now, then)], -1
                )
                logits = self._classifier(classifier, pair.reshape(-1, 2 * EMBEDDING))
                logits = logits.reshape(*steps.action.shape, -1)
                losses += optax.softmax_cross_entropy_with_integer_labels(logits, steps.action)
                losses += WEIGHT_DECAY * ((embedding**2).sum() + (classifier**2).sum())
            return (losses * frames.usable(store, steps)).mean()

        def update(index: Array, carry: Any) -> Any:
            weights, optimizers = carry
            parts = zip(
                weights, jax.grad(loss)(weights, index), optimizers, itertools.repeat(LEARNING_RATE)
            )
            return tuple(zip(*itertools.starmap(DESCENT.step, parts), strict=True))

        start = (state.weights, state.optimizers)
        weights, optimizers = jax.lax.fori_loop(0, plan.updates, update, start)
        return state._replace(weights=weights, optimizers=optimizers)

    def gauges(self, state: ExplorerState) -> dict[str, float]:
        gauges = {"intrinsic_reward": float(np.asarray(state.reward))}
        arms = np.asarray(state.bandit.arms)
        if self.use_bandit and (pulled := arms[arms >= 0]).size:
            gauges["member_mean"] = float(pulled.mean())
            gauges["member_favourite"] = float(np.bincount(pulled).argmax())
        return gauges
