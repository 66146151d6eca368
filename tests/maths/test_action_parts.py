import jax.numpy as jnp
import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from qwell.maths.action_parts import ActionParts, more_uniforms


@given(st.lists(st.integers(1, 4), min_size=2, max_size=6), st.integers(0, 1000))
@settings(max_examples=30, derandomize=True, deadline=None)
def test_each_part_is_chosen_among_its_own_levels(sizes, seed):
    parts, rng = ActionParts(tuple(sizes)), np.random.default_rng(seed)
    values = rng.random((5, parts.count))
    each = np.split(values, np.cumsum(sizes)[:-1], axis=1)
    best = parts.best(values)
    assert best.T.tolist() == [part.argmax(-1).tolist() for part in each]
    only = parts.one_hot(best)
    assert parts.any_of(only, rng.random(5)).tolist() == best.tolist()
    assert parts.allows(only).all()
    only[:, -sizes[-1] :] = False
    assert not parts.allows(only).any()


def test_one_random_number_gives_many_that_are_even_and_unrelated():
    uniform = np.random.default_rng(0).random(20_000, np.float32)
    many = more_uniforms(uniform, 40)
    assert np.abs(many.mean(0) - 0.5).max() < 0.01
    assert np.abs(np.corrcoef(many.T) - np.eye(40)).max() < 0.04
    assert np.array_equal(more_uniforms(jnp.asarray(uniform[:9]), 40), many[:9])
