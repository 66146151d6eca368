import jax
import jax.numpy as jnp
import numpy as np
import onnxruntime
import pytest

from qwell import InputError
from qwell.storage.onnx_graph import to_onnx

MATRIX = np.arange(12, dtype=np.float32).reshape(4, 3)


def translated(function):
    model = to_onnx(lambda x: [function(x)], {"x": (4,)}, ["y"], defaults={}, offsets={})
    return onnxruntime.InferenceSession(model.SerializeToString())


@pytest.mark.parametrize(
    "function",
    [
        lambda x: jax.nn.softmax(x @ MATRIX),
        lambda x: x[:, 1::2] ** -2,
        lambda x: jnp.asarray(MATRIX)[x.argmax(-1)],
        lambda x: x.reshape(-1, 2).sum(-1).reshape(-1, 2),
    ],
    ids=["product", "slice", "gather", "batch in a reshape"],
)
def test_a_model_agrees_with_its_function_at_any_batch_size(function):
    session = translated(function)
    for size in (1, 5):
        x = np.random.default_rng(size).random((size, 4), np.float32)
        np.testing.assert_allclose(session.run(None, {"x": x})[0], jax.jit(function)(x), rtol=1e-4)


def test_a_primitive_without_a_translation_is_named():
    with pytest.raises(InputError, match="uses sort"):
        translated(jnp.sort)
