"""Deep exploration: the networks behind the intrinsic reward, and the choice among a family."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from qwell.learners.descent import Descent
from qwell.maths import bandit, novelty, policies
from qwell.models.mlp import Mlp
from qwell.models.network import NetworkQ
from qwell.models.recurrent import DISTILLED, RecurrentQ
from qwell.replay import frames, ring
from qwell.types import Array, Dice, Parameters, Plan, Trajectory

EMBEDDING, CLASSIFIER = 32, 128  # widths
LEARNING_RATE = 5e-4
WEIGHT_DECAY = 1e-5
BATCH_SIZE = 64
PARAMETERS = ("members", "predictor", "predicted", "surprises")  # that acting needs of it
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
    embedding: Array
    classifier: Array
    optimizers: Any  # of those two, and of the predictor
    episodic: novelty.Episodic
    bandit: bandit.Bandit
    reward: Array  # the mean of recent intrinsic ones


@dataclass(frozen=True)
class Explorer:
    q: RecurrentQ
    episodic_size: int
    learn_embedding: bool
    use_bandit: bool
    cross_train: bool

    @cached_property
    def _embedding(self) -> NetworkQ:
        return self.q.tower(EMBEDDING)

    @cached_property
    def _classifier(self) -> Mlp:
        return Mlp(2 * EMBEDDING, (CLASSIFIER,), self.q.actions, 1, False, False, False)

    def initial_state(
        self, rng: np.random.Generator, copies: int
    ) -> tuple[ExplorerState, Parameters]:
        parts: Any = (self._embedding, self._classifier, *[self.q.tower(DISTILLED)] * 2)
        embedding, classifier, predictor, predicted = (part.initial_weights(rng) for part in parts)
        state = ExplorerState(
            embedding,
            classifier,
            tuple(map(DESCENT.initial_state, (embedding, classifier, predictor))),
            novelty.empty_episodic(copies, self.episodic_size, EMBEDDING),
            bandit.empty_bandit(copies),
            np.zeros((), np.float32),
        )
        published = (np.zeros(copies, np.float32), predictor, predicted, np.zeros(3, np.float32))
        return state, dict(zip(PARAMETERS, published, strict=True))

    def draws(self, rng: np.random.Generator, batches: tuple[int, ...], copies: int) -> Parameters:
        chance = bandit.EPSILON if self.use_bandit else 1
        explore, pick = rng.random((2, batches[0], copies), np.float32)
        return {
            "arms": np.stack([explore < chance, pick], 1),
            "lent": rng.integers(1, len(self.q.betas), size=batches).astype(np.float32),
            "rows": rng.integers(2**31, size=(*batches[:2], BATCH_SIZE), dtype=np.int32),
        }

    def _embed(self, parameters: Parameters, weights: Array, seen: Any) -> Array:
        """At one length, or the short vectors of unlearnt states would all look alike."""
        x = self._embedding.outputs(parameters | {"weights": weights}, seen)[..., 0]
        return x * jax.lax.rsqrt((x * x).mean(-1, keepdims=True) + 1e-12)

    def take_in(
        self, state: ExplorerState, parameters: Parameters, steps: Trajectory, plan: Plan
    ) -> tuple[ExplorerState, Parameters, Array]:
        """Give a round its episodic rewards, and each copy the member for its next episode."""
        assert steps.cue is not None
        seen = [
            self._embedding.senses.alone(x) for x in (steps.observation, steps.next_observation)
        ]
        here, reached = (self._embed(parameters, state.embedding, each) for each in seen)
        episodic, rewards = novelty.episodic_rewards(state.episodic, here, reached, steps.cue.begun)
        surprise = self.q.surprise(parameters, seen[1])
        # Beside the exploiting members' beaten tracks, all that the curious see would be new.
        curious = self.q.beta(steps.cue.member) >= max(self.q.betas) / 4
        moments = novelty.update_moments(
            novelty.Moments(*parameters["surprises"]), surprise, curious
        )
        earned = (rewards * novelty.lifelong_factors(moments, surprise)).mean()
        earned = state.reward + 0.1 * (earned - state.reward)

        ended = steps.ended if steps.idle is None else steps.ended & ~steps.idle
        tried = bandit.record(state.bandit, steps.cue.member, steps.reward, steps.cue.begun, ended)
        dice, scores = Dice(*plan.draws["arms"]), bandit.scores(tried, len(self.q.betas))
        members = policies.behave(jnp.tile(scores, (len(dice.pick), 1)), None, dice)[0]
        changed = {"members": members.astype(jnp.float32), "surprises": jnp.stack(moments)}
        return (
            state._replace(episodic=episodic, bandit=tried, reward=earned),
            parameters | changed,
            rewards,
        )

    def recast(
        self, parameters: Parameters, window: Trajectory, store: Any, lent: Array
    ) -> Trajectory:
        """A replayed window with today's lifelong novelty, and perhaps twice, for two members.

        A state that was seen once, when everything was new, would otherwise never stand out.
        """
        assert window.cue is not None
        factors = self.q.lifelong(
            parameters, frames.fetch(store, window.next_observation[..., -1:])
        )
        own, window = window.cue.member, window._replace(novelty=window.novelty * factors)
        if not self.cross_train:
            return window
        twice: Any = jax.tree.map(lambda x: jnp.concatenate([x, x], 1), window)
        members = jnp.concatenate([0 * own, jnp.where(own > 0, own, lent)], 1)
        return twice._replace(cue=twice.cue._replace(member=members))

    def improve(
        self,
        state: ExplorerState,
        parameters: Parameters,
        stored: ring.Ring,
        store: Any,
        plan: Plan,
    ) -> tuple[ExplorerState, Parameters]:
        """Teach the embedding to tell which action was taken, and the predictor to predict.

        They draw steps evenly. By priority, a rare state would grow stale with no further visit.
        """

        def loss(weights: Any, index: Array) -> Array:
            embedding, classifier, predictor = weights
            draws, length = plan.draws["rows"][index], stored.steps.reward.shape[2]
            slots = ring.uniform_slots(stored, draws // length, 1)
            rounds = ring.read(stored.steps._replace(carry=None), slots)
            steps = jax.tree.map(lambda x: x[np.arange(BATCH_SIZE), draws % length], rounds)
            stacks = (steps.observation, steps.next_observation)
            seen = [frames.fetch(store, stack[..., -1:]) for stack in stacks]
            losses = self.q.surprise(parameters | {"predictor": predictor}, seen[1])
            if self.learn_embedding:
                pair = jnp.concatenate([self._embed(parameters, embedding, x) for x in seen], -1)
                logits = self._classifier(classifier, pair)[..., 0]
                losses += optax.softmax_cross_entropy_with_integer_labels(logits, steps.action)
                losses += WEIGHT_DECAY * ((embedding**2).sum() + (classifier**2).sum())
            return (losses * frames.usable(store, steps)).mean()

        def update(index: Array, carry: Any) -> Any:
            weights, optimizers = carry
            parts = zip(weights, jax.grad(loss)(weights, index), optimizers, strict=True)
            return tuple(zip(*(DESCENT.step(*part, LEARNING_RATE) for part in parts), strict=True))

        start = ((state.embedding, state.classifier, parameters["predictor"]), state.optimizers)
        (embedding, classifier, predictor), optimizers = jax.lax.fori_loop(
            0, plan.updates, update, start
        )
        state = state._replace(embedding=embedding, classifier=classifier, optimizers=optimizers)
        return state, parameters | {"predictor": predictor}

    def gauges(self, state: ExplorerState) -> dict[str, float]:
        gauges = {"intrinsic_reward": float(np.asarray(state.reward))}
        arms = np.asarray(state.bandit.arms)
        if self.use_bandit and (pulled := arms[arms >= 0]).size:
            gauges["member_mean"] = float(pulled.mean())
            gauges["member_favourite"] = float(np.bincount(pulled).argmax())
        return gauges
