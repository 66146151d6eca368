import jax
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from qwell.maths import bandit

RECORD, SCORES = jax.jit(bandit.record), jax.jit(bandit.scores, static_argnums=1)


@given(st.integers(0, 10**6))
def test_the_bandit_scores_arms_by_their_latest_whole_episodes(seed):
    rng, state, episodes = np.random.default_rng(seed), bandit.empty_bandit(3, window=5), []
    running, begun, arm = np.zeros(3), np.zeros(3), np.zeros(3)
    for _ in range(4):
        rows, chance = [], rng.random()
        for reward, ended in zip(rng.normal(size=(4, 3)), rng.random((4, 3)) < chance, strict=True):
            arm, running = np.where(begun, arm, rng.integers(3, size=3)), running * begun + reward
            rows.append((arm, np.float32(reward), begun == 0, ended))
            episodes += zip(arm[ended], running[ended], strict=True)
            begun = 1.0 - ended
        state = RECORD(state, *map(np.array, zip(*rows, strict=True)))
    arms, returns = np.reshape(episodes[-5:], (-1, 2)).T
    scaled = (returns - returns.min(initial=np.inf)) / (np.ptp(returns) if len(arms) > 1 else 1)
    expected = [
        scaled[arms == each].mean() + (arms == each).sum() ** -0.5 if each in arms else np.inf
        for each in range(3)
    ]
    np.testing.assert_allclose(SCORES(state, 3), expected, atol=1e-3)
