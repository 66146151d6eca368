import jax
import numpy as np
import pytest

from qwell.parts import MLP, Inputs, InputShapes, Network


@pytest.mark.usefixtures("full_precision")
def test_noise_for_each_row_is_the_same_as_noise_for_the_batch():
    rng = np.random.default_rng(0)
    network = Network(MLP((8,))).build(InputShapes((), 3), 4, 1, rng).with_sigmas()
    inputs, noise = Inputs((), rng.normal(size=(2, 3))), rng.normal(size=sum(network.noise_sizes))

    def outputs(inputs, *noises):
        return network(inputs), *(network.with_noise(each)(inputs) for each in noises)

    plain, shared, by_row = jax.device_get(jax.jit(outputs)(inputs, noise, np.stack([noise] * 2)))
    np.testing.assert_allclose(by_row, shared, atol=1e-5)
    assert np.abs(shared - plain).max() > 0.01
