import gymnasium
import numpy as np
import pytest
from probes import FORK, FORK_MASKS, FORK_VALUES, Fork, Scripted, config_of, fork_values
from qwell.loops.judge import Judge, is_better

import qwell
from qwell.score import Score


def score(returns, discounted=None):
    returns = np.array(returns, float)
    same = np.ones(len(returns))
    return Score(
        returns,
        returns if discounted is None else np.array(discounted, float),
        10 * same,
        same < 0,
        same < 0,
        same,
        same,
        np.arange(len(returns)),
    )


def test_the_interval_is_students():
    assert score([1, 2, 3]).interval == pytest.approx(
        (2 - 4.3027 / 3**0.5, 2 + 4.3027 / 3**0.5), abs=1e-3
    )


def test_an_agent_and_a_function_meet_the_same_episodes():
    agent = qwell.train("CartPole-v1", steps=4000)
    together = qwell.evaluate(agent, "CartPole-v1", 30, seed=3)
    one_by_one = qwell.evaluate(lambda seen: agent.act(seen), "CartPole-v1", 30, seed=3)
    assert together.returns.tolist() == one_by_one.returns.tolist()
    assert together.returns.tolist() != qwell.evaluate(agent, episodes=30, seed=4).returns.tolist()


class ShortOrLong(gymnasium.Env):
    observation_space, action_space = Fork.observation_space, Fork.action_space

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.left = self.np_random.choice([1, 99])
        return 0, {}

    def step(self, action):
        self.left -= 1
        return 0, 1, self.left == 0, False, {}


def test_short_episodes_are_not_favoured():
    agent = qwell.train(ShortOrLong, steps=100)
    assert qwell.evaluate(agent, ShortOrLong, 400).mean == pytest.approx(50, abs=6)


def test_an_episode_that_never_ends_is_capped_and_counted():
    result = qwell.evaluate(lambda seen: 0, "CliffWalking-v1", episodes=2)
    assert (result.capped.tolist(), result.mean) == ([True, True], -10_000)
    assert "2 of them capped" in str(result)
    assert not qwell.evaluate(lambda seen: 0, "MountainCar-v0", episodes=2).capped.any()


def test_a_task_that_never_ends_is_learnt():
    env = lambda: Scripted(lambda t, a: (0, a or 0, False, False, {}), Fork.observation_space)  # noqa: E731
    agent = qwell.train(env, gamma=0.9)
    assert agent.q_values(0) == pytest.approx([9, 10])
    assert agent.score.capped.all()


def test_an_agent_is_not_scored_on_another_task():
    with pytest.raises(qwell.InputError, match="The agent sees"):
        qwell.evaluate(qwell.solve("FrozenLake-v1"), "Taxi-v4")


NOISE = np.random.default_rng(0).normal(size=50)
NOISE -= NOISE.mean()


@pytest.mark.parametrize(
    ("earlier", "wins"),
    [
        (score(NOISE + 1), True),
        (score(0 * NOISE), False),
        (score(NOISE + 0.1), False),  # lucky
        (score(0 * NOISE + 50, 0 * NOISE - 1), False),  # gains only by ignoring γ
        (score(0 * NOISE, 0 * NOISE + 1), True),  # the same reward, sooner
    ],
)
def test_an_earlier_agent_must_be_better_beyond_doubt(earlier, wins):
    assert is_better(earlier, score(0 * NOISE)) == wins


class Drawn:
    """An evaluator whose 'parameters' are the mean and spread of the returns."""

    wave = 1

    def __call__(self, parameters, episodes, seed, cap):
        return score(np.random.default_rng(seed).normal(*parameters, episodes))


@pytest.mark.parametrize(
    ("mean", "spread", "solved"), [(100, 0, True), (130, 30, True), (101, 30, False)]
)
def test_a_threshold_is_confirmed_only_with_a_margin(mean, spread, solved):
    judge = Judge(config_of(), Drawn(), 100, 10, 2000)
    for step in range(20):
        judge.look((mean, spread), step, 10)
    assert judge.verdict.solved == solved


def test_an_agent_that_collapsed_gives_way_to_its_earlier_self():
    judge = Judge(config_of(), Drawn(), None, 10, 2000)
    for step, mean in enumerate([10, 100, 20]):
        judge.look((mean, 5), step, 10)
    assert judge.choose((20, 5), 2) == ((100, 5), 1)
    assert judge.choose((100, 6), 3) == ((100, 6), 3)


@pytest.mark.parametrize(
    "settings", [{}, {"algo": "dqn"}, {"algo": "q-learning", "epsilon_end": 1.0}]
)
def test_a_program_that_owns_the_loop_learns_the_same_values(settings):
    env = gymnasium.wrappers.TimeLimit(Fork(), 4)
    learner = qwell.Learner(
        env.observation_space, env.action_space, gamma=FORK["gamma"], steps=15_000, **settings
    )
    seen, info = env.reset(seed=0)
    while learner.steps < 15_000:
        seen, reward, terminated, truncated, info = env.step(learner.act(seen, info["action_mask"]))
        learner.observe(reward, seen, terminated, truncated, info["action_mask"])
        if terminated or truncated:
            seen, info = env.reset()
    np.testing.assert_allclose(fork_values(learner.agent()), FORK_VALUES, atol=2.5)


def test_a_learner_refuses_calls_out_of_turn_and_carries_on():
    learner = qwell.Learner(Fork.observation_space, Fork.action_space)
    with pytest.raises(qwell.InputError, match="Call act first"):
        learner.observe(0, 1)
    learner.act(0)
    with pytest.raises(qwell.InputError, match="twice in a row"):
        learner.act(0)
    with pytest.raises(qwell.InputError, match="the reward is nan"):
        learner.observe(np.nan, 1)
    learner.observe(0, 1)
    with pytest.raises(qwell.InputError, match="first end the last"):
        learner.act(0)
    with pytest.raises(qwell.InputError, match="mask appears"):
        learner.act(1, FORK_MASKS[1])
    assert learner.act(1) in range(3)
