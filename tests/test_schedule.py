import numpy as np
import pytest
from probes import Fork, Scripted, config_of, one_rollout, training_of
from qwell.loops import schedule
from qwell.loops.checkpoint import load_checkpoint, save_checkpoint

import qwell
from qwell.maths import exploration, policies


def epsilon(step, episodes=0, **settings):
    config = config_of(algo="dqn", warmup=0, **settings)
    return float(schedule.epsilon(config, schedule.Clock(step, episodes), np.array(step)))


def test_linear_epsilon():
    falling = {"epsilon_end": 0.1, "epsilon_steps": 10_000}
    assert epsilon(2500, **falling) == pytest.approx(0.775)
    assert epsilon(15_000, **falling) == pytest.approx(0.1)


def test_the_greedy_share_follows_from_epsilon():
    dice = exploration.roll(np.random.default_rng(0), np.full(1000, 0.775), 100, None)
    actions, _ = policies.behave(np.broadcast_to(np.float32([0, 1, 0]), (1000, 100, 3)), None, dice)
    assert (actions == 1).mean() == pytest.approx(0.483, abs=0.005)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"epsilon_schedule": "exponential", "epsilon_end": 0.01, "epsilon_steps": 30_000}, 0.3742),
        ({"epsilon_schedule": "constant", "epsilon_start": 0.3}, 0.3),
        ({"epsilon_schedule": "per-episode", "epsilon_factor": 0.99}, 0.99**100),
        ({"epsilon_schedule": "per-episode", "epsilon_factor": 0.5, "epsilon_end": 0.05}, 0.05),
        (
            {"epsilon_schedule": "per-update", "epsilon_factor": 0.999, "train_every": 30},
            0.999**1000,
        ),
    ],
)
def test_other_epsilon_schedules(settings, expected):
    assert epsilon(30_000, episodes=100, **settings) == pytest.approx(expected, abs=1e-4)


def test_held_actions_last_n_steps_with_probability_one_in_n_times_n_plus_one():
    picks = exploration.roll(
        np.random.default_rng(0), np.ones(50_000), 1, exploration.Holds()
    ).pick[:, 0]
    lengths = np.diff(np.flatnonzero(np.diff(picks)))
    assert np.bincount(lengths)[1:4] / len(lengths) == pytest.approx(
        [1 / 2, 1 / 6, 1 / 12], abs=0.02
    )
    assert lengths.max() == exploration.LONGEST_HOLD


@pytest.mark.parametrize("envs", [1, 16])
def test_the_target_is_copied_every_501_steps_also_after_a_reload(envs, tmp_path):
    settings = {"algo": "dqn", "target_every": 501, "train_every": 10, "envs": envs, "warmup": 0}
    settings["normalize"] = False  # or a change of units would rewrite the target too
    training, copies, updates = training_of(Fork, hidden=[4], **settings), [], 0
    for index in range(100):
        if index == 47:
            save_checkpoint(training, tmp_path / "state")
            training = training_of(Fork, hidden=[4], **settings)
            load_checkpoint(training, tmp_path / "state")
        before = np.array(training.state.target)
        updates = one_rollout(training)["updates"]
        if (before != training.state.target).any():
            assert (training.state.target == training.state.parameters["weights"]).all()
            copies.append(training.clock.steps)
    late = np.array(copies) - 501 * np.arange(1, len(copies) + 1)
    assert len(copies) == training.clock.steps // 501
    assert ((late >= 0) & (late < 100)).all()
    assert updates == int(training.state.optimizer.count) == training.clock.steps // 10


def test_importance_rises_to_one_by_the_end():
    training = training_of(Fork, algo="per-dqn", steps=1000, importance_start=0.4)
    assert training.plan(11).importance[[0, 5, 10]] == pytest.approx([0.4, 0.7, 1])


def test_an_unset_warmup_shrinks_to_fit_and_a_given_one_is_refused():
    assert 0 < config_of(algo="dqn", steps=500).warmup < 500
    with pytest.raises(qwell.InputError, match="warmup=1000 leaves none"):
        config_of(algo="dqn", steps=500, warmup=1000)


@pytest.mark.parametrize("algo", ["q-learning", "dqn"])
def test_a_budget_in_episodes_is_kept(algo):
    agent = qwell.train(
        lambda: Scripted(lambda t, a: (0, 1, t == 7, False, {}), Fork.observation_space),
        algo=algo,
        episodes=400,
    )
    assert 400 <= agent.history[-1]["episodes"] <= 420
    assert agent.history[-1]["return"] == 7
    assert agent.history[-1]["epsilon"] <= 0.1 + 1e-6
