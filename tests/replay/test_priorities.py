import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from qwell.replay import priorities


@given(st.dictionaries(st.integers(0, 299), st.floats(1e-3, 1e3), min_size=1, max_size=20))
def test_the_tree_draws_what_a_cumulative_sum_would(written):
    flat = np.zeros(300, np.float32)
    flat[list(written)] = list(written.values())
    tree = jax.jit(priorities.assign)(priorities.empty_tree(300), np.arange(300), flat)
    uniforms = np.float32([0, *np.random.default_rng(0).random(200), 1])
    slots, found = map(np.asarray, jax.jit(priorities.draw)(tree, uniforms))
    assert (found == flat[slots]).all()
    assert (found > 0).all()
    expected = np.searchsorted(flat.cumsum(dtype=float), uniforms * flat.sum(), "right")
    assert (slots == expected)[:-1].mean() > 0.99


def test_ten_million_priority_updates_leave_no_drift():
    rng, written = np.random.default_rng(0), 1000
    tree, assign = priorities.empty_tree(5000), jax.jit(priorities.assign)
    for _ in range(100):
        tree = assign(tree, rng.integers(written, size=10**5), 10 ** rng.uniform(-4, 4, 10**5))
    final = np.repeat(np.float32([1, 2, 3, 4]), written // 4) * 1e-4
    slots, _ = jax.jit(priorities.draw)(assign(tree, np.arange(written), final), rng.random(10**5))
    assert np.max(np.asarray(slots)) < written
    assert np.bincount(np.asarray(slots) // 250) / 10**5 == pytest.approx(
        [0.1, 0.2, 0.3, 0.4], abs=0.005
    )
