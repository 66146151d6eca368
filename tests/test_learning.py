"""Agents must learn values that are known, in the environment's own units."""

import itertools

import gymnasium
import numpy as np
import pytest
from probes import FORK, FORK_VALUES, Fork, JaxFork, Scripted, config_of, fork_values

import qwell
from qwell.presets import PRESETS

# These two differ by a part that the loops never see, and are slow to compile.
SPARED = [("ngu", Fork), ("agent57", JaxFork)]


@pytest.mark.parametrize(
    ("algo", "env"),
    [pair for pair in itertools.product(PRESETS, [Fork, JaxFork]) if pair not in SPARED],
)
def test_every_preset_learns_known_values_with_masks_and_a_time_limit(algo, env):
    deep = PRESETS[algo].settings.get("learner", "network") == "network"
    sizes = {"hidden": [32], "batch_size": 100 if algo == "pqn" else 64} if deep else {}
    if PRESETS[algo].settings.get("recurrent"):
        sizes = {"hidden": [16], "memory_size": 8, "sequence_length": 10, "burn_in": 0}
        sizes |= {"train_every": 20, "target_every": 200}
    agent = qwell.train(
        env,
        algo=algo,
        steps=60_000
        if algo == "pqn"
        else 20_000
        if deep
        else 10_000
        if algo in ("lspi", "fitted-q")
        else 40_000,
        **FORK,
        **sizes,
    )
    found = fork_values(agent)
    # Monte Carlo learns the values of its exploring policy, and few steps try the gamble.
    np.testing.assert_allclose(found, FORK_VALUES, atol=4 if algo == "monte-carlo" else 2.5)
    assert agent.score.mean == 15


@pytest.mark.parametrize("algo", ["auto", "dqn", "c51"])
def test_a_time_limit_is_not_an_end(algo):
    agent = qwell.train(
        lambda: Scripted(lambda t, a: ([0.0], 1, False, t == 5, {})),
        algo=algo,
        gamma=0.9,
        steps=40_000,
        hidden=[32],
        batch_size=64,
    )
    assert agent.q_values([0.0]) == pytest.approx([10, 10], rel=0.03)


@pytest.mark.parametrize("scale", [1e-4, 1e3])
def test_tiny_and_huge_rewards_are_learnt_as_well(scale):
    agent = qwell.train(
        Fork, env_args={"scale": scale}, steps=20_000, hidden=[32], batch_size=64, **FORK
    )
    np.testing.assert_allclose(fork_values(agent) / scale, FORK_VALUES, atol=2.5)


@pytest.mark.parametrize("task", ["CartPole-v1", "Acrobot-v1", "MountainCar-v0"])
def test_defaults_solve_classic_control_on_fresh_episodes_of_the_real_task(task):
    agent = qwell.train(task)
    assert (agent.stop_reason, agent.on_twin) == ("threshold", True)
    assert qwell.evaluate(agent, task, seed=123).mean >= gymnasium.spec(task).reward_threshold


def test_defaults_solve_cartpole_as_one_instance():
    agent = qwell.train(gymnasium.make("CartPole-v1"))
    assert (agent.stop_reason, agent.on_twin, agent.config.envs) == ("threshold", False, 1)
    assert qwell.evaluate(agent, "CartPole-v1", episodes=30).mean >= 475


def test_training_ends_when_progress_does():
    agent = qwell.train(Fork, **FORK)
    assert (agent.stop_reason, agent.config.learner) == ("no-progress", "counts")
    np.testing.assert_allclose(fork_values(agent), FORK_VALUES, atol=1)


@pytest.mark.parametrize("twin", [True, False])
def test_a_seed_gives_one_agent(twin):
    first, again, other = (
        qwell.train("CartPole-v1", steps=4000, seed=seed, twin=twin).parameters["weights"]
        for seed in (1, 1, 2)
    )
    assert (first == again).all()
    assert (first != other).any()


class Casino(gymnasium.Env):
    """Five rounds at any of ten fair tables: every true value is 0."""

    observation_space, action_space = gymnasium.spaces.Discrete(5), gymnasium.spaces.Discrete(10)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.round = 0
        return 0, {}

    def step(self, action):
        self.round += 1
        return self.round % 5, self.np_random.normal(), self.round == 5, False, {}


@pytest.mark.parametrize(
    ("plain", "double", "settings"),
    [
        ("dqn", "double-dqn", {"replay_size": 500, "hidden": [32], "batch_size": 32}),
        ("q-learning", "double-q", {"learning_rate": 0.1}),
    ],
)
def test_double_lowers_overestimation(plain, double, settings):
    def bias(algo):
        runs = (
            qwell.train(
                Casino,
                algo=algo,
                seed=seed,
                steps=10_000,
                anneal=False,
                evaluate_every=0,
                epsilon_end=1.0,
                **settings,
            )
            for seed in range(4)
        )
        return np.mean([agent.q_values(0).mean() for agent in runs])

    overestimate = bias(plain)
    assert overestimate > 0.5
    assert bias(double) < 0.85 * overestimate


SWITCHES = {
    "double": [False, True],
    "dueling": [False, True],
    "prioritized": [False, True],
    "noisy": [False, True],
    "layer_norm": [False, True],
    "munchausen": [False, True],
    "replay": [True, False],
    "target_network": [True, False],
    "target_update": ["hard", "soft"],
    "n_step": [1, 3],
    "trace_decay": [None, 0.5],
    "distribution": ["scalar", "categorical", "quantile"],
    "loss": ["squared", "huber"],
    "optimizer": ["adam", "rmsprop", "sgd"],
    "clip_norm": [None, 10.0],
    "clip_value": [None, 1.0],
    "epsilon_schedule": ["linear", "exponential", "constant"],
}


def covering_set():
    """Few allowed combinations that between them hold every allowed pair of values."""
    rng, allowed = np.random.default_rng(0), []
    for _ in range(4000):
        choice = {name: values[rng.integers(len(values))] for name, values in SWITCHES.items()}
        try:
            config_of(algo="dqn", **choice)
        except qwell.InputError:
            continue
        allowed.append((choice, set(itertools.combinations(choice.items(), 2))))
    uncovered, chosen = set().union(*(pairs for _, pairs in allowed)), []
    while uncovered:
        choice, pairs = max(allowed, key=lambda each: len(each[1] & uncovered))
        chosen.append(choice)
        uncovered -= pairs
    return chosen


@pytest.mark.parametrize("switches", covering_set())
def test_every_pair_of_switches_learns(switches):
    sgd_rates = {"scalar": 0.02, "categorical": 0.2, "quantile": 1.0}
    rate = sgd_rates[switches["distribution"]] if switches["optimizer"] == "sgd" else 0.004
    sizes = {"hidden": [32], "batch_size": 32, "train_every": 4, "learning_rate": rate}
    sizes |= {} if switches["distribution"] == "scalar" else {"atoms": 21}
    agent = qwell.train(
        Fork,
        algo="dqn",
        steps=20_000,
        cut_traces=switches["n_step"] > 1 or switches["trace_decay"] is not None,
        evaluate_every=0,
        **FORK,
        **sizes,
        **switches,
    )
    # Munchausen widens the gaps on purpose, so only the best actions keep their values.
    assert fork_values(agent).max(-1) == pytest.approx([20, 25], abs=2.5)
    assert fork_values(agent).argmax(-1).tolist() == [0, 1]
    assert ("sigma" in agent.history[-1]) == switches["noisy"]


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"prioritized": True, "replay": False}, "needs a replay"),
        ({"double": True, "target_network": False}, "second network"),
        ({"double": True, "munchausen": True}, "softmax"),
        ({"trace_decay": 0.5, "distribution": "quantile"}, "mix means"),
        ({"trace_decay": 0.5, "n_step": 1}, "Raise n_step"),
        ({"distribution": "categorical", "loss": "huber"}, "their own loss"),
        ({"batch_size": 512, "replay_size": 256}, "more than replay_size"),
        ({"steps": 10, "episodes": 10}, "not both"),
        ({"epsilon_start": 0.1, "epsilon_end": 0.5}, "only fall"),
        ({"algo": "sarsa", "replay": True}, "cannot use replay"),
        ({"algo": "q-learning", "dueling": True}, "dueling does not apply"),
        ({"algo": "dqn", "features": "tiles"}, "features does not apply"),
        ({"algo": "monte-carlo", "trace_decay": 0.5}, "whole returns"),
    ],
)
def test_a_senseless_combination_is_refused_when_the_config_is_built(settings, cause):
    with pytest.raises(qwell.InputError, match=cause):
        config_of(**settings)


@pytest.mark.parametrize("algo", PRESETS)
def test_resolved_settings_resolve_to_themselves(algo):
    config = config_of(algo=algo, steps=7000)
    assert config_of(**config.as_table()) == config
