import dataclasses

import jax
import jax.numpy as jnp
import pytest
from probes import (
    Fork,
    Scripted,
    one_rollout,
    training_of,
)

from qwell import parts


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
    learner = training.state.learner
    parameters = learner.parameters | {"weights": jnp.array([1, 0.5])}
    training.state = training.state._replace(learner=learner._replace(parameters=parameters))
    return training


def test_one_gradient_step_by_hand():
    one_rollout(training := one_sgd_step())
    assert training.policy()[1]["weights"] == pytest.approx([1.3, 0.65])
    assert [training.agent().q_values([s])[0] for s in (2, 5)] == pytest.approx([3.25, 7.15])


@pytest.mark.parametrize(
    ("clipping", "change"), [({"clip_value": 2}, [0.2, 0.15]), ({"clip_norm": 5**0.5}, [0.2, 0.1])]
)
def test_gradient_clipping(clipping, change):
    one_rollout(training := one_sgd_step(**clipping))
    assert training.policy()[1]["weights"] - [1, 0.5] == pytest.approx(change, abs=1e-6)


def test_the_loss_is_the_mean_of_importance_weighted_losses():
    training = one_sgd_step(
        batch_size=2, replay_size=2, loss=lambda q, y: 0 * q + jnp.array([1, 3])
    )

    class Weighted(parts.Uniform):
        def sample(self, state, buffer, draws):
            return 0 * draws, jnp.array([[1.0, 0.0]])

    algorithm = dataclasses.replace(training.algorithm, replay=Weighted(2))
    schedule = jax.tree.map(lambda x: x[0], training.schedule(1))
    assert jax.jit(algorithm.learn)(training.state.learner, schedule)[1].loss == 0.5
