"""Exploration bonuses: intrinsic rewards for reaching states that are new."""

from __future__ import annotations

import abc
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from qwell.maths import novelty
from qwell.parts.declaring import setting
from qwell.parts.encoders import CNN, MLP, Encoder, Inputs, InputShapes
from qwell.parts.flat import Flattening
from qwell.parts.heads import Head
from qwell.parts.network import Network
from qwell.parts.optimizers import Adam

if TYPE_CHECKING:
    from jaxtyping import Array, Bool, Float, PyTree

    from qwell.maths.action_parts import ActionParts
    from qwell.types import Trajectory

    Each = Float[Array, " steps"]
    Weights = Float[Array, " weights"]

DISTILLED, EMBEDDING, CLASSIFIER = 128, 32, 128  # widths
OPTIMIZER = Adam(5e-4, clip_norm=40.0)
WEIGHT_DECAY = 1e-5


class BonusSpec(NamedTuple):
    shapes: InputShapes  # of one frame, which is all that a bonus sees
    actions: int
    num_envs: int
    encoder: Encoder  # the Q-network's, without weights
    parts: ActionParts | None = None  # where actions are factored


@dataclass(frozen=True)
class Bonus(abc.ABC):
    """One network holds a `family` of policies, and policy j maximises r + βⱼ rⁱ.

    βⱼ rises from 0 to `beta`, and the discount moves to `gamma`. Policy 0 is the agent that is
    returned, so no bonus shows in its values. `split` gives the intrinsic values a network of
    their own. `bandit` gives more episodes to the policies that earn more. `cross_train` replays
    each sample for both policy 0 and a curious one.

    In the `steps` that its methods get, the observations are `Inputs`, with one batch axis.
    """

    # About what a new state earns, in the network's units. Intrinsic values are scaled by it.
    scale: ClassVar[float] = 1.0

    beta: float = setting("curiosity", 0.3)
    family: int = setting("family", 2)
    gamma: float = setting("curious_gamma", 0.99, compiled=False)
    split: bool = setting("split_values", True)
    bandit: bool = setting("bandit", False)
    cross_train: bool = setting("cross_train", True)
    spec: BonusSpec = field(default=None, kw_only=True, repr=False)  # type: ignore[assignment]

    @property
    def betas(self) -> tuple[float, ...]:
        """Each policy's β, spaced along a sigmoid."""
        middle = self.family - 2
        betas = self.beta / (
            1 + np.exp(-10 * (2 * np.arange(self.family) - middle) / max(middle, 1))
        )
        return (0.0, *betas[1:-1].tolist(), self.beta)

    def gammas(self, first: float) -> np.ndarray:
        """Each policy's γ, evenly spaced in log(1 − γ)."""
        share = np.linspace(0, 1, self.family)
        return 1 - (1 - first) ** (1 - share) * (1 - min(self.gamma, first)) ** share

    def init(self, rng: np.random.Generator) -> PyTree:
        """Its state. `spec` is filled in by then."""
        return None

    def observe(
        self, state: PyTree, steps: Trajectory, is_curious: Bool[Array, "time env"]
    ) -> tuple[PyTree, Float[Array, "time env"]]:
        """Take in a rollout. Replay stores the number given for each step, for `reward`."""
        return state, jnp.ones_like(steps.reward)

    @abc.abstractmethod
    def reward(self, state: PyTree, reached: Inputs, stored: Each) -> Each:
        """The intrinsic reward of steps that are being replayed."""

    def update(self, state: PyTree, steps: Trajectory, is_valid: Bool[Array, " steps"]) -> PyTree:
        """Learn from steps drawn uniformly, once for each update of the Q-network."""
        return state

    def for_acting(self, state: PyTree) -> PyTree:
        """The part of the state that `novelty` needs."""
        return None

    def novelty(self, acting_state: PyTree, here: Inputs) -> Each | None:
        """A number that a recurrent network takes in with each observation, if there is one."""
        return None


class Distillation(NamedTuple):
    predictor: Weights
    target: Weights
    errors: novelty.Moments


class RNDState(NamedTuple):
    distillation: Distillation
    optimizer: optax.OptState


@dataclass(frozen=True)
class RND(Bonus):
    """Random network distillation (Burda et al. 2019).

    A predictor learns the outputs of a fixed random network. The reward is how many standard
    deviations the logarithm of its error lies above the recent mean, from 0 to 4.
    """

    scale = 10.0

    beta: float = setting("curiosity", 1.0)

    def _network(self, outputs: int) -> Flattening[Network]:
        """A network with the Q-network's convolutions and first layer."""
        encoder = self.spec.encoder
        if isinstance(encoder, MLP | CNN):
            encoder = replace(encoder, hidden=encoder.hidden[:1], layer_norm=False)
        return Flattening(lambda rng: Network(encoder).build(self.spec.shapes, outputs, 1, rng))

    @cached_property
    def _distilled(self) -> Flattening[Network]:
        return self._network(DISTILLED)

    def init(self, rng: np.random.Generator) -> PyTree:
        predictor = self._distilled.random(rng)
        target = self._distilled.random(rng)
        errors = novelty.Moments(*(np.zeros((), np.float32) for _ in novelty.Moments._fields))
        return RNDState(Distillation(predictor, target, errors), OPTIMIZER.init(predictor))

    def _error(self, distillation: Distillation, inputs: Inputs) -> Each:
        predicted = self._distilled.module(distillation.predictor)(inputs)
        target = self._distilled.module(distillation.target)(inputs)
        return ((predicted - target) ** 2).sum((-1, -2))

    def _surprise(self, distillation: Distillation, inputs: Inputs) -> Each:
        """Errors fall by many orders of size, so on a plain scale the first would hide the rest."""
        return jnp.log(self._error(distillation, inputs) + 1e-12)

    def observe(
        self, state: PyTree, steps: Trajectory, is_curious: Bool[Array, "time env"]
    ) -> tuple[PyTree, Float[Array, "time env"]]:
        # Only the curious policies count: the greedy ones revisit states and would shrink the mean.
        distillation = state.distillation
        errors = self._surprise(distillation, steps.next_observation)
        moments = novelty.update_moments(distillation.errors, errors, is_curious.ravel())
        state = state._replace(distillation=distillation._replace(errors=moments))
        return state, jnp.ones_like(steps.reward)

    def for_acting(self, state: PyTree) -> PyTree:
        return state.distillation

    def novelty(self, acting_state: PyTree, here: Inputs) -> Each:
        return novelty.lifelong_factors(acting_state.errors, self._surprise(acting_state, here)) - 1

    def reward(self, state: PyTree, reached: Inputs, stored: Each) -> Each:
        return self.novelty(state.distillation, reached)

    def update(self, state: PyTree, steps: Trajectory, is_valid: Bool[Array, " steps"]) -> PyTree:
        def loss(predictor: Weights) -> Array:
            distillation = state.distillation._replace(predictor=predictor)
            return (is_valid * self._error(distillation, steps.next_observation)).mean()

        weights = state.distillation.predictor
        weights, optimizer = OPTIMIZER.step(
            weights, jax.grad(loss)(weights), state.optimizer, OPTIMIZER.learning_rate
        )
        distillation = state.distillation._replace(predictor=weights)
        return state._replace(distillation=distillation, optimizer=optimizer)


class NeverGiveUpState(NamedTuple):
    distillation: Distillation
    optimizer: optax.OptState
    embedding: Weights
    embedding_optimizer: optax.OptState
    classifier: Weights
    classifier_optimizer: optax.OptState
    episodic: novelty.Episodic


@dataclass(frozen=True)
class NeverGiveUp(RND):
    """Novelty within the episode, times 1 + RND's (Badia et al. 2020).

    States are compared by an embedding that learns to tell which action was taken, and so ignores
    what the agent cannot change.
    """

    scale = 30.0

    beta: float = setting("curiosity", 0.3)
    family: int = setting("family", 8)
    split: bool = setting("split_values", False)
    episodic_size: int = setting("episodic_size", 1000)
    learn_embedding: bool = setting("learn_embedding", True)

    @cached_property
    def _embedding(self) -> Flattening[Network]:
        return self._network(EMBEDDING)

    @cached_property
    def _classifier(self) -> Flattening[Head]:
        head = Head(hidden=(CLASSIFIER,))
        return Flattening(lambda rng: head.build(2 * EMBEDDING, self.spec.actions, 1, rng))

    def init(self, rng: np.random.Generator) -> PyTree:
        embedding = self._embedding.random(rng)
        classifier = self._classifier.random(rng)
        lifelong = super().init(rng)
        return NeverGiveUpState(
            distillation=lifelong.distillation,
            optimizer=lifelong.optimizer,
            embedding=embedding,
            embedding_optimizer=OPTIMIZER.init(embedding),
            classifier=classifier,
            classifier_optimizer=OPTIMIZER.init(classifier),
            episodic=novelty.empty_episodic(self.spec.num_envs, self.episodic_size, EMBEDDING),
        )

    def _surprise(self, distillation: Distillation, inputs: Inputs) -> Each:
        """As published. Here it only scales the episodic reward."""
        return self._error(distillation, inputs)

    def _embed(self, weights: Weights, inputs: Inputs) -> Float[Array, "steps embedding"]:
        """Scaled to one length, or the short vectors of unlearnt states would all look alike."""
        x = self._embedding.module(weights)(inputs)[..., 0]
        return x * jax.lax.rsqrt((x * x).mean(-1, keepdims=True) + 1e-12)

    def observe(
        self, state: PyTree, steps: Trajectory, is_curious: Bool[Array, "time env"]
    ) -> tuple[PyTree, Float[Array, "time env"]]:
        shape = (*steps.reward.shape, EMBEDDING)
        here = self._embed(state.embedding, steps.observation).reshape(shape)
        reached = self._embed(state.embedding, steps.next_observation).reshape(shape)
        episodic, rewards = novelty.episodic_rewards(state.episodic, here, reached, steps.is_first)
        state, _ = super().observe(state, steps, is_curious)
        return state._replace(episodic=episodic), rewards

    def reward(self, state: PyTree, reached: Inputs, stored: Each) -> Each:
        # RND's part is measured now, or a state seen once, when all was new, would not stand out.
        return stored * (1 + super().reward(state, reached, stored))

    def update(self, state: PyTree, steps: Trajectory, is_valid: Bool[Array, " steps"]) -> PyTree:
        state = super().update(state, steps, is_valid)
        if not self.learn_embedding:
            return state

        def loss(embedding: Weights, classifier: Weights) -> Array:
            pair = [self._embed(embedding, x) for x in (steps.observation, steps.next_observation)]
            logits = self._classifier.module(classifier)(jnp.concatenate(pair, -1))[..., 0]
            if parts := self.spec.parts:
                logs = parts.within_parts(jax.nn.log_softmax, logits)
                losses = -(logs * parts.one_hot(steps.action)).sum(-1) / len(parts.sizes)
            else:
                losses = optax.softmax_cross_entropy_with_integer_labels(logits, steps.action)
            losses += WEIGHT_DECAY * ((embedding**2).sum() + (classifier**2).sum())
            return (is_valid * losses).mean()

        gradients = jax.grad(loss, argnums=(0, 1))(state.embedding, state.classifier)
        embedding, embedding_optimizer = OPTIMIZER.step(
            state.embedding, gradients[0], state.embedding_optimizer, OPTIMIZER.learning_rate
        )
        classifier, classifier_optimizer = OPTIMIZER.step(
            state.classifier, gradients[1], state.classifier_optimizer, OPTIMIZER.learning_rate
        )
        return state._replace(
            embedding=embedding,
            embedding_optimizer=embedding_optimizer,
            classifier=classifier,
            classifier_optimizer=classifier_optimizer,
        )
