"""The arithmetic of R2D2, NGU and Agent57, each beside a naive computation."""

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from qwell.learners.explorer import family

from qwell.maths import bandit, novelty, targets, values

SEEDS = st.integers(0, 10**6)
RETRACE, EPISODIC, RECORD = map(jax.jit, (targets.retrace, novelty.episodic_rewards, bandit.record))
N_STEP = jax.jit(targets.n_step_returns, static_argnums=4)


@given(SEEDS)
def test_retrace_is_the_papers_sum_of_weighted_errors(seed):
    rng, rows = np.random.default_rng(seed), 7
    q, reward = rng.normal(size=(rows + 1, 3)), rng.normal(size=rows)
    target, behaviour = rng.dirichlet(np.ones(3), (2, rows + 1))
    action, discount = rng.integers(3, size=rows + 1), rng.choice([0, 0.9, 0.9], rows)
    taken, value = q[range(rows + 1), action], (q * target).sum(-1)
    c = 0.95 * np.minimum(1, target / behaviour)[range(rows + 1), action]
    errors = reward + discount * value[1:] - taken[:-1]
    expected = [
        taken[t]
        + sum(discount[t:s].prod() * c[t + 1 : s + 1].prod() * errors[s] for s in range(t, rows))
        for t in range(rows)
    ]
    found = RETRACE(reward, discount, value[1:], taken[1:], np.append(c[1:-1], 0))
    np.testing.assert_allclose(found, expected, atol=1e-4)


@given(SEEDS)
def test_n_step_returns_from_every_row(seed):
    rng = np.random.default_rng(seed)
    reward, following = rng.normal(size=(2, 8))
    runs_on = np.append(rng.random(7) < 0.7, False)

    def naive(row, left):
        later = naive(row + 1, left - 1) if left > 1 and runs_on[row] else following[row]
        return reward[row] + 0.9 * later

    found = N_STEP(reward, np.full(8, 0.9), following, runs_on, 3)
    np.testing.assert_allclose(found, [naive(row, 3) for row in range(8)], atol=1e-5)


@given(st.floats(-1e6, 1e6, width=32).filter(lambda x: abs(x) > 1e-6))
def test_value_rescaling_and_its_inverse(x):
    expected = np.sign(x) * (np.sqrt(abs(x) + 1) - 1) + 1e-3 * x
    assert values.squash(np.float32(x)) == pytest.approx(expected, rel=1e-5)
    assert values.unsquash(np.float32(expected)) == pytest.approx(x, rel=1e-5)


@given(SEEDS)
def test_the_episodic_reward_follows_the_papers_algorithm(seed):
    rng, ticks, size = np.random.default_rng(seed), 30, 14
    places = rng.integers(3, size=(2, ticks, 2, 2)).astype(np.float32)  # so that some are revisits
    begun = np.float32(rng.random((ticks, 2)) < 0.93)
    begun[0] = 0
    seen, distances, expected = [[], []], [], []
    for here, reached, going in zip(*places, begun, strict=True):
        seen = [
            [*(old if on else []), new][-size:]
            for old, on, new in zip(seen, going, here, strict=True)
        ]
        nearest = [
            sorted(((x - each) ** 2).sum() for each in old)[:10]
            for old, x in zip(seen, reached, strict=True)
        ]
        distances += nearest[0] + nearest[1]
        for squares in nearest:
            apart = np.maximum(np.array(squares) / max(np.mean(distances), 1e-20) - 0.008, 0)
            expected.append(1 / (np.sqrt((1e-4 / (apart + 1e-4)).sum()) + 1e-3))
    memory = novelty.empty_episodic(2, size, 2)
    memory, early = EPISODIC(memory, *places[:, :15], begun[:15])
    _, late = EPISODIC(memory, *places[:, 15:], begun[15:])
    np.testing.assert_allclose(np.ravel([early, late]), expected, rtol=1e-3)


def test_the_lifelong_factor_is_a_clipped_standard_score():
    errors = np.random.default_rng(0).exponential(size=1000).astype(np.float32) ** 2
    moments = novelty.Moments(0.0, 0.0, 0.0)
    for part in np.split(errors, 4):
        moments = novelty.update_moments(moments, np.append(part, 1e3), np.arange(251) < 250)
    expected = np.clip(1 + (errors - errors.mean()) / errors.std(), 1, 5)
    assert (expected.min(), expected.max()) == (1, 5)
    np.testing.assert_allclose(novelty.lifelong_factors(moments, errors), expected, rtol=1e-4)


@given(SEEDS)
def test_the_bandit_scores_arms_by_their_latest_whole_episodes(seed):
    rng, state, episodes = np.random.default_rng(seed), bandit.empty_bandit(3, window=5), []
    running, begun, arm = np.zeros(3), np.zeros(3), np.zeros(3)
    for _ in range(4):
        rows, chance = [], rng.random()
        for reward, ended in zip(rng.normal(size=(4, 3)), rng.random((4, 3)) < chance, strict=True):
            arm, running = np.where(begun, arm, rng.integers(3, size=3)), running * begun + reward
            rows.append((arm, np.float32(reward), begun, ended))
            episodes += zip(arm[ended], running[ended], strict=True)
            begun = 1.0 - ended
        state = RECORD(state, *map(np.array, zip(*rows, strict=True)))
    arms, returns = np.reshape(episodes[-5:], (-1, 2)).T
    scaled = (returns - returns.min(initial=np.inf)) / (np.ptp(returns) if len(arms) > 1 else 1)
    expected = [
        scaled[arms == each].mean() + (arms == each).sum() ** -0.5 if each in arms else np.inf
        for each in range(3)
    ]
    np.testing.assert_allclose(bandit.scores(state, 3), expected, atol=1e-3)


def test_the_family_runs_from_exploiting_to_curious():
    betas, gammas = family(32, 0.3, 0.997, 0.99)
    assert (betas[0], betas[15], betas[31]) == pytest.approx((0, 0.15, 0.3))
    assert (gammas[0], gammas[31]) == pytest.approx((0.997, 0.99))
    assert np.diff(np.log(1 - np.array(gammas))) == pytest.approx(np.log(10 / 3) / 31)
