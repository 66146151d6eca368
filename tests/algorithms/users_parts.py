"""A part of each kind, and a whole algorithm, written with public names alone."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from qwell import algorithms, parts
from qwell.types import Metrics


class Tanh(parts.Encoder):
    layer: parts.Linear | None = None

    def build(self, shapes, rng):
        return replace(self, layer=parts.Linear.random(shapes.size, 4, rng))

    def size(self, shapes):
        return 4

    def __call__(self, inputs):
        return jnp.tanh(self.layer(inputs.flat()))


class Leaky(parts.Core):
    def build(self, inputs, rng):
        return replace(self, projection=parts.Linear.random(inputs, self.size, rng))

    def step(self, projected, state):
        return (0.5 * state[0] + projected,)


class Doubled(parts.Head):
    def __call__(self, x):
        return 2 * super().__call__(x)


class Absolute(parts.ValueDistribution):
    def loss(self, outputs, target, units):
        error = jnp.abs(outputs - target).mean(-1)
        return error, error


class Softmax(parts.NStep):
    def policy(self, following):
        return jax.nn.softmax(following.target, where=following.mask)


class Newest(parts.Replay):
    """Its state counts the rollouts."""

    def init(self, buffer):
        return np.zeros((), np.int32)

    def sample(self, state, buffer, draws):
        return buffer.slots(jnp.full(draws.shape, buffer.available - 1)), jnp.ones(draws.shape)

    def update(self, state, slots, errors):
        return state + 1


class FirstLegal(parts.EpsilonGreedy):
    def select(self, values, mask, noise):
        return mask.argmax(-1)


class Two(parts.Bonus):
    def reward(self, state, reached, stored):
        return 2 * stored


class Sign(parts.Optimizer):
    def transformation(self, epsilon):
        return optax.stateless(lambda gradient, _: jnp.sign(gradient))


def all_together():
    return algorithms.QLearning(
        network=parts.Network(Tanh(), Leaky(3), Doubled()),
        values=Absolute(2),
        target=Softmax(),
        replay=Newest(sequence_length=4, burn_in=0),
        exploration=FirstLegal(),
        bonus=Two(split=False, cross_train=False),
        optimizer=Sign(),
        batch_size=2,
        train_every=8.0,
        normalize=False,
    )


class TableState(NamedTuple):
    parameters: dict


def look_up(parameters, rows, noise=None):
    return jnp.asarray(parameters["table"])[rows[:, 0].astype(int)]


@dataclass(frozen=True, kw_only=True)
class Table(algorithms.Algorithm):
    """Q-learning that moves each value a little towards its targets' mean."""

    @property
    def q(self):
        return look_up

    def init(self, rng):
        table = np.zeros((self.spec.categories[0], self.spec.actions), np.float32)
        return algorithms.State(self.hyperparameters(), TableState({"table": table}))

    def update(self, learner, steps, schedule):
        table = learner.parameters["table"]
        following = table[steps.next_observation[..., 0].astype(int)]
        best = following.max(-1, where=steps.next_mask, initial=0)
        cell = (steps.observation[..., 0].astype(int), steps.action)
        error = steps.reward + schedule.gamma * steps.discount * best - table[cell]
        table = table.at[cell].add(0.5 * error / self.rollout_steps)
        return TableState({"table": table}), Metrics((error**2).mean(), best.mean(), best.max())
