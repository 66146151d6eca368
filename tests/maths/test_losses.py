import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from qwell.maths.losses import signed_hyperbolic, signed_parabolic


@given(st.floats(-1e6, 1e6, width=32).filter(lambda x: abs(x) > 1e-6))
def test_value_rescaling_and_its_inverse(x):
    expected = np.sign(x) * (np.sqrt(abs(x) + 1) - 1) + 1e-3 * x
    assert jax.jit(signed_hyperbolic)(np.float32(x)) == pytest.approx(expected, rel=1e-5)
    assert jax.jit(signed_parabolic)(np.float32(expected)) == pytest.approx(x, rel=1e-5)
