"""Researchers' own networks, optimisers, losses and callbacks."""

import dataclasses

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from probes import FORK, FORK_VALUES, Fork, Scripted, fork_values, one_rollout, training_of

import qwell


def small_network(inputs, outputs, key):
    return eqx.nn.MLP(inputs, outputs, 32, 1, activation=jnp.tanh, dtype=jnp.float32, key=key)


class StateAndAction(eqx.Module):
    body: eqx.nn.MLP

    def __init__(self, inputs, outputs, key):
        self.body = eqx.nn.MLP(inputs + outputs, "scalar", 32, 1, key=key)

    def __call__(self, state, action):
        return self.body(jnp.concatenate([state, action]))


@pytest.mark.parametrize(
    "parts",
    [
        {"network": small_network},
        {"network": StateAndAction},
        {
            "network": small_network,
            "optimizer": optax.adamw(
                2e-3, mask=lambda tree: jax.tree.map(lambda x: x.ndim > 1, tree)
            ),
        },
    ],
)
def test_own_parts_learn_and_load_only_when_given_again(parts):
    agent = qwell.train(Fork, steps=30_000, out="run", **FORK, **parts)
    np.testing.assert_allclose(fork_values(agent), FORK_VALUES, atol=2.5)
    with pytest.raises(qwell.InputError, match="its own network"):
        qwell.load("run")
    with pytest.raises(qwell.InputError, match="does not fit"):
        qwell.load("run", network=lambda i, o, key: eqx.nn.Linear(i, o, key=key))
    assert (fork_values(qwell.load("run", network=parts["network"])) == fork_values(agent)).all()


def test_an_own_loss_decides_what_is_learnt():
    agent = qwell.train(Fork, algo="dqn", steps=20_000, loss=lambda q, y: abs(q - y), **FORK)
    assert fork_values(agent)[1, 2] == pytest.approx(
        0, abs=1
    )  # the gamble's median; its mean is 10


def test_a_network_of_the_wrong_size_is_refused():
    with pytest.raises(qwell.InputError, match="gives 7 outputs for 3 actions"):
        qwell.train(Fork, network=lambda inputs, outputs, key: eqx.nn.Linear(inputs, 7, key=key))


def test_a_callback_sees_the_run_and_can_stop_it():
    seen = []

    def callback(progress):
        seen.append((progress.metrics["step"], progress.agent().q_values([0, 0, 0, 0])))
        return progress.step >= 6000

    agent = qwell.train("CartPole-v1", callback=callback)
    assert [step for step, _ in seen] == [2000, 4000, 6000]
    assert (seen[0][1] != seen[2][1]).all()
    assert (agent.steps, agent.stop_reason) == (6000, "callback")


def one_sgd_step(reward=4, **settings):
    """From Q(s) = 0.5 + s, on one step from s = 2 that ends with the given reward."""
    env = Scripted(
        lambda t, a: ([2.0], reward, True, False, {}), action_space=Fork.action_space.__class__(1)
    )
    plain = {
        "hidden": [],
        "normalize": False,
        "loss": "squared",
        "optimizer": "sgd",
        "anneal": False,
    }
    sizes = {"rollout": 1, "train_every": 1, "batch_size": 1, "warmup": 0, "learning_rate": 0.1}
    training = training_of(env, algo="dqn", **plain | sizes | settings)
    parameters = training.state.parameters | {"weights": jnp.array([1, 0.5])}
    training.state = training.state._replace(parameters=parameters)
    return training


def test_one_gradient_step_by_hand():
    one_rollout(training := one_sgd_step())
    assert training.parameters()["weights"] == pytest.approx([1.3, 0.65])
    assert [training.agent().q_values([s])[0] for s in (2, 5)] == pytest.approx([3.25, 7.15])


@pytest.mark.parametrize(
    ("clipping", "change"), [({"clip_value": 2}, [0.2, 0.15]), ({"clip_norm": 5**0.5}, [0.2, 0.1])]
)
def test_gradient_clipping(clipping, change):
    one_rollout(training := one_sgd_step(**clipping))
    assert training.parameters()["weights"] - [1, 0.5] == pytest.approx(change, abs=1e-6)


def test_the_loss_is_the_mean_of_importance_weighted_losses():
    training = one_sgd_step(
        batch_size=2, replay_size=2, loss=lambda q, y: 0 * q + jnp.array([1, 3])
    )

    class Weighted(type(training.learner.sampler)):
        def sample(self, memory, draws, importance):
            return 0 * draws, jnp.array([[1.0, 0.0]])

    learner = dataclasses.replace(training.learner, sampler=Weighted(2, 1))
    plan = jax.tree.map(lambda x: x[0], training.plan(1))
    assert jax.jit(learner.improve)(training.state, plan)[1].loss == 0.5
