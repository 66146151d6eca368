import jax
import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from probes import trajectory

from qwell.maths import returns

SEEDS = st.integers(0, 10**6)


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
    found = jax.jit(returns.retrace)(reward, discount, value[1:], taken[1:], np.append(c[1:-1], 0))
    np.testing.assert_allclose(found, expected, atol=1e-4)


@jax.jit
def three_step_returns(reward, discount, following, runs_on):
    summed = returns.n_step(*(returns.ahead(x, 3, 8) for x in (reward, discount, runs_on)))
    return summed.reward + summed.discount * following[np.arange(8) + summed.last]


@given(SEEDS)
def test_n_step_returns_from_every_row(seed):
    rng = np.random.default_rng(seed)
    reward, following = rng.normal(size=(2, 8))
    runs_on = np.append(rng.random(7) < 0.7, False)

    def naive(row, left):
        later = naive(row + 1, left - 1) if left > 1 and runs_on[row] else following[row]
        return reward[row] + 0.9 * later

    found = three_step_returns(reward, np.full(8, 0.9), following, runs_on)
    np.testing.assert_allclose(found, [naive(row, 3) for row in range(8)], atol=1e-5)


def test_lambda_zero_gives_each_row_its_own_successor():
    zeros, ones = np.zeros(2, np.float32), np.ones(2, np.float32)
    assert jax.jit(returns.lambda_returns)(zeros, ones, np.float32([1, 5]), zeros).tolist() == [
        1,
        5,
    ]


def test_an_episodes_return_notes_what_lies_beyond_a_time_limit():
    steps = trajectory([1, 2, 4, 8], terminated=[0, 1, 0, 0], truncated=[0, 0, 0, 1])
    found = returns.episode_returns(jax.tree.map(lambda x: x[:, 0], steps), 0.5)
    np.testing.assert_array_equal(found, [[2, 2, 8, 8], [0, 0, 0.25, 0.5], [1, 1, 3, 3]])
