import jax
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from qwell.maths import novelty

EPISODIC = jax.jit(novelty.episodic_rewards)


@given(st.integers(0, 10**6))
def test_the_episodic_reward_follows_the_papers_algorithm(seed):
    rng, steps, size = np.random.default_rng(seed), 30, 14
    places = rng.integers(3, size=(2, steps, 2, 2)).astype(np.float32)  # so that some are revisits
    is_first = rng.random((steps, 2)) >= 0.93
    is_first[0] = True
    seen, distances, expected = [[], []], [], []
    for here, reached, firsts in zip(*places, is_first, strict=True):
        seen = [
            [*([] if first else old), new][-size:]
            for old, first, new in zip(seen, firsts, here, strict=True)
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
    memory, early = EPISODIC(memory, *places[:, :15], is_first[:15])
    _, late = EPISODIC(memory, *places[:, 15:], is_first[15:])
    np.testing.assert_allclose(np.ravel([early, late]), expected, rtol=1e-3)


def test_the_lifelong_factor_is_a_clipped_standard_score():
    errors = np.random.default_rng(0).exponential(size=1000).astype(np.float32) ** 2
    moments = novelty.Moments(*np.zeros(3, np.float32))
    for part in np.split(errors, 4):
        moments = jax.jit(novelty.update_moments)(
            moments, np.append(part, part.dtype.type(1e3)), np.arange(251) < 250
        )
    expected = np.clip(1 + (errors - errors.mean()) / errors.std(), 1, 5)
    assert (expected.min(), expected.max()) == (1, 5)
    np.testing.assert_allclose(
        jax.jit(novelty.lifelong_factors)(moments, errors), expected, rtol=1e-4
    )
