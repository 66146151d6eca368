from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from probes import FORK, FORK_VALUES, Fork, Scripted, fork_values, one_rollout, training_of

import qwell
from qwell.training.evaluating import PeriodicEvaluation
from training.helpers import TABLE, score


class Drawn:
    """An evaluator whose returns have the mean and the spread that the parameters hold."""

    batch_size = 1

    def __call__(self, q, parameters, episodes, seed, cap, gamma):
        return score(np.random.default_rng(seed).normal(*parameters["weights"], episodes))


class Evaluated:
    """A run whose policy at each step is set by hand."""

    def __init__(self, **settings):
        self.training = training_of(Fork, steps=None, evaluate_every=None, **TABLE, **settings)
        self.training.agent = lambda policy: SimpleNamespace(weights=policy[1]["weights"])
        self.evaluation = PeriodicEvaluation(self.training)
        self.evaluation._evaluator = Drawn()

    def move_to(self, step, mean, spread):
        self.training.clock.steps = step
        self.training.policy = lambda final=False: (None, {"weights": (mean, spread)})

    def evaluate(self, step, mean, spread):
        self.move_to(step, mean, spread)
        self.evaluation.record.next_step = step
        self.evaluation.after_iteration(row := {})
        assert "eval_return" in row

    def chosen(self, step, mean, spread):
        self.move_to(step, mean, spread)
        agent = self.evaluation.best_agent()
        return agent.weights, agent.chosen_step


@pytest.mark.parametrize(
    ("mean", "spread", "solved"), [(100, 0, True), (130, 30, True), (101, 30, False)]
)
def test_a_threshold_is_confirmed_only_with_a_margin(mean, spread, solved):
    run = Evaluated(stop_at=100)
    for step in range(20):
        run.evaluate(step, mean, spread)
    assert run.evaluation.record.solved == solved


def test_an_agent_that_collapsed_gives_way_to_its_earlier_self():
    run = Evaluated()
    for step, mean in enumerate([10, 100, 20]):
        run.evaluate(step, mean, 5)
    assert run.chosen(2, 20, 5) == ((100, 5), 1)
    assert run.chosen(3, 100, 6) == ((100, 6), 3)


def test_patience_spans_ten_periods_of_the_target_network():
    settings = {"algo": "dqn", "target_every": 8_000_000, "warmup": 1000}
    training = training_of(Fork, steps=None, evaluate_every=None, **settings)
    assert PeriodicEvaluation(training)._patience_ends == 80_001_000


@pytest.mark.long
def test_a_task_that_never_ends_is_learnt():
    env = lambda: Scripted(lambda t, a: (0, a or 0, False, False, {}), Fork.observation_space)  # noqa: E731
    agent = qwell.train(env, gamma=0.9)
    assert agent.q_values(0) == pytest.approx([9, 10])
    assert agent.score.capped.all()


def test_training_ends_when_progress_does():
    agent = qwell.train(Fork, **FORK)
    assert (agent.stop_reason, agent.config.learner) == ("no-progress", "counts")
    np.testing.assert_allclose(fork_values(agent), FORK_VALUES, atol=1)


def test_a_best_agent_from_before_gamma_changed_keeps_its_own():
    training = training_of("qwell/Corridor-v0", gamma=0.9, evaluate_every=100)
    evaluation = PeriodicEvaluation(training)
    row = one_rollout(training)
    evaluation.after_iteration(row)
    one_rollout(training)
    values = training.state.hyperparameters._replace(gamma=0.5)
    training.state = training.state._replace(hyperparameters=values)
    training.record.broken = True
    assert evaluation.best_agent().origin.gamma == 0.9


class Lasting(Drawn):
    """Games of 3,000 steps, whose opening is worth the less the better they end."""

    def __call__(self, q, parameters, episodes, seed, cap, gamma):
        self.cap = cap
        drawn = super().__call__(q, parameters, episodes, seed, cap, gamma)
        return replace(drawn, discounted=-drawn.returns, lengths=np.full(episodes, 3000))


def evaluated_game(**settings):
    run = Evaluated(**settings)
    run.training.task.time_limit = 27_000
    run.evaluation._config = replace(run.training.config, convolutions="patches")
    run.evaluation._evaluator = Lasting()
    return run


def test_a_game_is_evaluated_sooner_once_training_returns_near_the_threshold():
    run = evaluated_game(stop_at=19)
    run.evaluate(0, -21, 0)

    def is_evaluated(step, training_return):
        run.move_to(step, 0, 0)
        run.evaluation.after_iteration(row := {"return": training_return})
        return "eval_return" in row

    assert not is_evaluated(100_000, 10)
    assert is_evaluated(100_000, 17)
    assert not is_evaluated(101_000, 17)


@pytest.mark.parametrize(("mean", "spread", "solved"), [(21, 0.5, True), (19.2, 2, False)])
def test_a_games_threshold_takes_few_episodes_to_confirm_or_refute(mean, spread, solved):
    run = evaluated_game(stop_at=19)
    run.move_to(0, mean, spread)
    run.evaluation.record.episode_length = 3000
    assert run.evaluation._confirm(run.training.policy()[1], 19) == 10 * 3000
    assert run.evaluation.record.solved == solved


def test_a_games_earlier_self_is_chosen_by_the_whole_score():
    run = evaluated_game()
    for step, mean in enumerate([10, 100, 20]):
        run.evaluate(step, mean, 5)
    assert run.chosen(2, 20, 5) == ((100, 5), 1)


def test_an_evaluation_does_not_follow_a_looping_game_to_its_time_limit():
    run = evaluated_game()
    run.evaluate(0, 1, 0)
    assert run.evaluation._evaluator.cap == 27_000
    run.training.clock.episodes, run.training.record.longest_episode = 1, 3000
    run.evaluate(1, 1, 0)
    assert run.evaluation._evaluator.cap == 6000


def test_short_episodes_with_no_time_limit_are_no_game():
    run = evaluated_game()
    run.training.task.time_limit, run.training.record.longest_episode = None, 10
    assert not run.evaluation._is_video_game
