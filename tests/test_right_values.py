"""Values are the returns that follow, through outliers, early stops and earlier runs."""

import gc
import itertools
import weakref

import equinox as eqx
import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from gymnasium import spaces
from probes import Scripted, one_rollout, training_of
from qwell.maths.values import Units
from qwell.q_functions.preserving import preserved

import qwell
from qwell.system import programs


class Sign(gymnasium.Env):
    """The action that matches the sign pays 1. `surprises` are paid or shown instead, once each."""

    observation_space, action_space = spaces.Box(-np.inf, np.inf, (1,)), spaces.Discrete(2)
    surprises = []

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.sign = self.np_random.choice([-1.0, 1.0])
        self.shown, self.paid = self.surprises.pop() if self.surprises else (self.sign, None)
        return np.float32([self.shown]), {}

    def step(self, action):
        reward = self.paid or float(action == (self.sign > 0))
        return np.float32([0]), reward, True, False, {}


@pytest.mark.parametrize(
    ("algo", "surprise"), [("auto", (0, 1000)), ("auto", (1e6, None)), ("c51", (0, 1000))]
)
def test_one_outlier_leaves_the_other_values_alone(algo, surprise, monkeypatch):
    monkeypatch.setattr(Sign, "surprises", [])

    def near_the_end(progress):
        Sign.surprises += [surprise] * (progress.step == 9600)

    agent = qwell.train(Sign, algo=algo, steps=10_000, callback=near_the_end, evaluate_every=0)
    assert 9600 in [row["step"] for row in agent.history]
    assert agent.q_values([1]) == pytest.approx([0, 1], abs=0.2)


class WithKeywords(eqx.Module):
    layers: eqx.nn.MLP

    def __init__(self, inputs, outputs, key):
        self.layers = eqx.nn.MLP(inputs, outputs, 8, 1, key=key)

    def __call__(self, x, **kwargs):
        return self.layers(x)


class Bounded(WithKeywords):
    def __call__(self, x):
        return 20 * jnp.tanh(self.layers(x))


@pytest.mark.parametrize(
    ("settings", "tolerance"),
    [
        ({}, 1e-4),
        ({"algo": "noisy-dqn"}, 1e-4),
        ({"algo": "qr-dqn"}, 1e-4),
        ({"algo": "dqn", "network": WithKeywords}, 1e-4),
        ({"algo": "dqn", "network": Bounded}, 1e-4),
        ({"algo": "c51"}, 0.1),
    ],
)
def test_a_change_of_scale_changes_no_output(settings, tolerance):
    sizes = [1.0]
    env = lambda: Scripted(lambda t, a: ([t], sizes[0] * (a or 0), t == 1, False, {}))  # noqa: E731
    training = training_of(env, warmup=100, **settings)
    for _ in range(12):
        one_rollout(training)

    def outputs():
        state, seen = training.state, np.zeros((1, 1), np.float32)
        kept = (state.parameters["weights"], state.target, state.average)
        versions = [state.parameters | {"weights": each} for each in kept if each is not None]
        return np.array([training.learner.q(each, seen) for each in versions])

    before, largest, sizes[0] = outputs(), float(training.state.scales.high), 2.0
    for _ in range(2):
        plan = training.plan(1)
        idle = plan._replace(updates=0 * plan.updates, target_mix=0 * plan.target_mix)
        training.state, _ = training.loop.advance(training.state, idle, 0, None, lambda _: False)
    assert training.state.scales.high == 2 * largest
    assert outputs()[:2] == pytest.approx(before[:2], abs=tolerance)
    assert outputs()[-1] == pytest.approx(before[-1], abs=0.1), "the average moves by itself"


def test_a_recurrent_network_is_told_a_reward_alike_in_new_units():
    agent = qwell.train(Sign, algo="r2d2", rescale_values=False, steps=1000, hidden=[8])
    old = Units(*agent.parameters["units"])
    new = old._replace(value=3 * old.value, reward=3 * old.reward)

    def second_values():
        agent.reset()
        agent.act([1])
        return agent.q_values([1], reward=1)

    before, weights = second_values(), preserved(agent.q, agent.parameters["weights"], old, new, 1)
    agent.parameters = agent.parameters | {"weights": weights, "units": jnp.stack(new)}
    assert second_values() == pytest.approx(before, abs=1e-5)


@pytest.mark.parametrize("env", ["CartPole-v1", "MountainCar-v0"])
def test_a_run_that_stops_at_its_threshold_forecasts_its_returns(env):
    latest = []
    agent = qwell.train(env, callback=lambda progress: latest.append(progress.agent()))
    score = qwell.evaluate(agent, episodes=30)
    assert agent.stop_reason == "threshold"
    assert score.predicted.mean() == pytest.approx(score.discounted.mean(), rel=0.03)
    assert agent.score.predicted.mean() == pytest.approx(score.predicted.mean(), rel=0.03)
    states = np.random.default_rng(0).normal(0, 0.05, (200, agent.layout.width))
    assert list(map(agent.act, states)) == list(map(latest[-1].act, states))


def test_undiscounted_values_past_a_time_limit_are_not_fitted_without_bound():
    env = lambda: Scripted(lambda t, a: ([t / 20], a or 0, False, t == 20, {}))  # noqa: E731
    latest = []
    note = lambda progress: latest.append(progress.agent())  # noqa: E731
    agent = qwell.train(env, gamma=1.0, steps=4000, callback=note)
    assert agent.q_values([0]) == pytest.approx(latest[-1].q_values([0]), abs=30)


def test_a_second_run_sees_a_constant_that_changed():
    payoff = {}

    def loss(value, target):
        return (value - payoff["constant"]) ** 2

    values = []
    for payoff["constant"] in (-1.0, 1.0):
        agent = qwell.train(Sign, algo="dqn", loss=loss, normalize=False, steps=3000, hidden=[8])
        values.append(agent.q_values([1]).mean())
    assert values == pytest.approx([-1, 1], abs=0.3)


def test_a_sweep_over_gamma_compiles_nothing_and_other_programs_are_let_go():
    settings = {"steps": 3000, "evaluate_every": 0}
    qwell.train("CartPole-v1", gamma=0.9, **settings)
    alive = lambda: len(jax.devices("cpu")[0].client.live_executables())  # noqa: E731
    gc.collect()
    before = alive()
    qwell.train("CartPole-v1", gamma=0.91, learning_rate=1e-4, **settings)
    assert alive() <= before + 1  # the values may need calibrating only now

    first = weakref.ref(programs.shared(jnp.add, -1))
    first()(1)
    for number in range(programs.KEPT):
        programs.shared(jnp.add, number)
    gc.collect()
    assert first() is None


def test_the_log_shows_no_rate_that_was_not_used():
    agent = qwell.train(Sign, algo="dqn", optimizer=optax.sgd(0.01), steps=1000, hidden=[8])
    assert "loss" in agent.history[-1]
    assert "learning_rate" not in agent.history[-1]


def test_the_log_shows_the_share_of_random_steps_and_holds_outlast_a_chunk():
    settings = {"epsilon_schedule": "constant", "epsilon_start": 0.03, "warmup": 0}
    training = training_of("CartPole-v1", envs=256, **settings)
    plans = [training.plan(4) for _ in range(500)]
    explore, pick = (
        np.concatenate([plan.dice[i].reshape(-1, 256) for plan in plans]) for i in (0, 1)
    )
    assert explore.mean() == pytest.approx(plans[0].epsilon[0], rel=0.05)
    holds = [len(list(run)) for copy in pick.T[:20] for _, run in itertools.groupby(copy)]
    assert max(holds) == 100
