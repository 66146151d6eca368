"""Scores, stopping and the choice of the best checkpoint allow for rare large rewards."""

import gymnasium
import numpy as np
import pytest
from report_helpers import TABLE
from simulators import Gamble, Simulator

import qwell


@pytest.mark.parametrize("seed", range(3))
def test_a_lucky_early_agent_is_not_kept(seed):
    agent, truth = qwell.train(Gamble, steps=60_000, seed=seed), Gamble()
    assert truth.worth(agent) == 1
    assert agent.score.interval[0] < 1 <= agent.score.interval[1]


def test_a_rare_loss_is_allowed_for_in_stopping_and_in_later_scores(tmp_path):
    arguments = {"forced": True, "chance": 2e-3, "loss": 1000}
    agent = qwell.train(Gamble, env_args=arguments, stop_at=0.9, steps=20_000)
    assert agent.stop_reason == "budget"
    agent.save(tmp_path / "agent.safetensors")
    score = qwell.evaluate(tmp_path / "agent.safetensors", Gamble, 20)
    assert np.ptp(score.returns) <= 1, "these episodes hold no loss"
    assert score.interval[0] < Gamble(**arguments).worth(agent)
    assert "rare loss" in str(score)


def test_a_loss_that_only_exploring_meets_does_not_keep_a_run_from_stopping():
    cliff = lambda: gymnasium.make("CliffWalking-v1", max_episode_steps=100)  # noqa: E731
    assert qwell.train(cliff, stop_at=-13).stop_reason == "threshold"


def test_a_rare_loss_is_seen_among_large_rewards_that_cancel():
    class Trader(Simulator):
        def noise(self):
            return (-100, 100)[self.age % 2] - 300 * (self.np_random.random() < 2e-3)

    assert "rare loss" in str(qwell.train(Trader, **TABLE | {"steps": 8000}).score)
