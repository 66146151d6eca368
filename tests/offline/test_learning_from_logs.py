"""Learning from a log."""

import functools
from pathlib import Path

import numpy as np
import pytest
from probes import FORK, FORK_VALUES, Fork, fork_values

import qwell
from qwell.api import fitting
from qwell.envs.builtin.heat_pump import HeatPump


@pytest.fixture(scope="module")
def fork_log(tmp_path_factory):
    """Records random play once for each name."""
    folder = tmp_path_factory.mktemp("logs")

    @functools.cache
    def record(name, episodes):
        rng = np.random.default_rng(0)

        def policy(state):
            return state + rng.integers(2)

        qwell.evaluate(policy, Fork, episodes, record=folder / name, max_episode_steps=4)
        return str(folder / name)

    return record


@pytest.fixture
def no_estimate(monkeypatch):
    """The held-out estimate takes three more fits."""
    monkeypatch.setattr(fitting, "LEAST_TO_HOLD_OUT", np.inf)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"learner": "network"},
        {"algo": "qr-dqn", "batch_size": 32},
        {"algo": "lspi"},
        {"algo": "lspi", "features": lambda seen: [1, seen[0]]},
        {"algo": "fitted-q"},
        {"algo": "fitted-q", "regressor": "neighbours"},
    ],
)
def test_fit_finds_the_best_values_from_random_play_and_estimates_them(fork_log, settings):
    agent = qwell.fit(fork_log("log.parquet", 3000), gamma=FORK["gamma"], **settings)
    np.testing.assert_allclose(fork_values(agent), FORK_VALUES, atol=2.5)
    assert agent.estimate.value == pytest.approx(20, abs=2)
    assert agent.estimate.logged_value == pytest.approx(10, abs=2)
    assert agent.findings == []


def half_random(seed=0):
    rng = np.random.default_rng(seed)
    return lambda seen: rng.integers(2) if rng.random() < 0.5 else int(seen[2] + seen[3] > 0)


def test_fit_beats_a_half_random_controller(cli, no_estimate):
    logged = qwell.evaluate(half_random(), "CartPole-v1", 150, record="log.csv")
    assert cli("fit log.csv --out run --json").json["steps"] == logged.lengths.sum()
    means = [cli("eval run --env CartPole-v1 --episodes 20 --json").json["mean_return"]]
    # Some seeds fall well short, and rounding decides which, so the median is what counts.
    others = (qwell.fit("log.csv", seed=seed) for seed in (1, 2))
    means += [qwell.evaluate(agent, "CartPole-v1", 10).mean for agent in others]
    assert np.median(means) > 450 > logged.mean
    assert "nothing to continue" in cli("resume run").err


def test_fit_keeps_to_what_the_log_supports_and_says_when_that_is_little():
    rng = np.random.default_rng(0)
    rows = (
        f"{i},{x:.3f},{int(x > 0)},-5,1\n"
        for i, x in enumerate(rng.choice([-1, 1], 2000) * rng.uniform(0.5, 1, 2000))
    )
    Path("log.csv").write_text("episode,obs,action,reward,terminated\n" + "".join(rows))
    agent = qwell.fit("log.csv")
    assert [agent.act([x]) for x in (-0.9, -0.6, 0.6, 0.9)] == [0, 0, 1, 1]
    assert agent.q_values([0.7]).max() == pytest.approx(-5, abs=0.1)
    assert [finding.kind for finding in agent.findings] == ["thin-coverage"]


@pytest.mark.parametrize("settings", [{}, {"algo": "dqn"}])
def test_a_log_warm_starts_training(fork_log, settings):
    log = fork_log("log.csv", 10_000)
    agent = qwell.train(Fork, warm_start=log, steps=100, **FORK, **settings)
    np.testing.assert_allclose(fork_values(agent), FORK_VALUES, atol=3)
    with pytest.raises(qwell.InputError, match="does not fit"):
        qwell.train("CartPole-v1", warm_start=log)


def test_values_fitted_to_a_log_of_costs_never_drift_above_zero(no_estimate):
    rng = np.random.default_rng(0)

    def controller(seen):
        return rng.integers(5) if rng.random() < 0.5 else HeatPump.thermostat(seen)

    logged = qwell.evaluate(controller, "qwell/HeatPump-v0", 100, record="log.csv")
    agent = qwell.fit("log.csv", env="qwell/HeatPump-v0", target_every=2, learning_rate=0.01)
    assert max(row["value"] for row in agent.history) < 0
    assert agent.score.mean > logged.mean / 2
