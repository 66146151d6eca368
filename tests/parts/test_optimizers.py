import jax
import numpy as np
import optax
import pytest

from qwell.parts import SGD, Adam, CenteredRMSProp, Optax, RAdam, RMSProp

GRADIENT = np.float32([3, -4])


@pytest.mark.parametrize(
    ("optimizer", "direction"),
    [
        (SGD(clip_norm=1.0), [0.6, -0.8]),
        (SGD(clip_value=3.5), [3, -3.5]),
        (Adam(), [1, -1]),
        (RAdam(), [3, -4]),
        (RMSProp(), np.sign(GRADIENT) / np.sqrt(0.05)),
        (CenteredRMSProp(), np.sign(GRADIENT) / np.sqrt(0.05 - 0.05**2)),
        (Optax(optimizer=optax.sgd(1.0)), [30, -40]),  # which ignores the rate
    ],
)
def test_the_first_step(optimizer, direction):
    weights, layers = np.ones(2, np.float32), lambda flat: [flat[:1], flat[1:]]
    step = jax.jit(lambda *arguments: optimizer.step(*arguments, 0.1, layers))
    found, _ = step(weights, GRADIENT, optimizer.init(weights, layers))
    assert found.tolist() == pytest.approx(1 - 0.1 * np.array(direction), rel=1e-4)
