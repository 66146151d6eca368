from functools import partial

import jax
import numpy as np
import pytest

from qwell.maths import products


@pytest.mark.parametrize("backend", ["cpu", "gpu"])
@pytest.mark.parametrize(
    ("channels", "layer"), [(4, (16, 6, 3)), (16, (8, 4, 2)), (2, (16, 3, 1)), (16, (16, 3, 1))]
)
@pytest.mark.usefixtures("full_precision")
def test_each_weight_of_a_convolution_meets_one_pixel_of_every_window(
    channels, layer, backend, monkeypatch
):
    """The kernel is read off by lighting one pixel at a time, and then tried on a whole image."""
    rng, (filters, side, stride) = np.random.default_rng(0), layer
    weights = rng.normal(size=(side * side * channels, filters)).astype(np.float32)
    convolve = partial(products.convolve, kernel=weights, size=side, stride=stride)
    lit = np.eye(len(weights), dtype=np.float32).reshape(-1, side, side, channels)
    kernel = np.asarray(jax.jit(convolve)(lit))[:, 0, 0]
    np.testing.assert_allclose(np.sort(kernel, None), np.sort(weights, None), atol=1e-6)
    monkeypatch.setattr(jax, "default_backend", lambda: backend)
    x = rng.normal(size=(2, 13, 17, channels)).astype(np.float32)
    found = np.asarray(jax.jit(lambda x: convolve(x))(x))
    for row, column in np.ndindex((13 - side) // stride + 1, (17 - side) // stride + 1):
        window = x[:, row * stride :, column * stride :][:, :side, :side]
        np.testing.assert_allclose(found[:, row, column], window.reshape(2, -1) @ kernel, atol=1e-3)


@pytest.mark.usefixtures("full_precision")
def test_a_products_gradients_are_those_of_a_matrix_product():
    x, matrix = np.random.default_rng(0).normal(size=(2, 3, 3)).astype(np.float32)
    loss = lambda x, matrix: (products.product(x, matrix) ** 2).sum() / 2  # noqa: E731
    found = jax.jit(jax.grad(loss, (0, 1)))(x, matrix)
    np.testing.assert_allclose(found, [x @ matrix @ matrix.T, x.T @ x @ matrix], atol=1e-5)
