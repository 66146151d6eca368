"""How JAX is started, and which device a program runs on."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import cache
from typing import Any

import jax

from qwell.system.variables import environment_variables

# Below these, launching a kernel or crossing to an accelerator takes longer than the arithmetic.
LEAST_WEIGHTS, LEAST_COMPILED_ENVS = 500_000, 512
PREALLOCATE = "XLA_PYTHON_CLIENT_PREALLOCATE"


@contextmanager
def jax_options(**options: Any) -> Iterator[None]:
    """Set options of `jax.config`, and then put the user's values back."""
    current = jax.config.values
    before = {name: current[name] for name in options}
    try:
        for name, value in options.items():
            jax.config.update(name, value)
        yield
    finally:
        for name, value in before.items():
            jax.config.update(name, value)


@cache
def configure() -> None:
    """Start JAX's backends, unless the user has. JAX reads these two settings only then."""
    with (
        # Handing a tiny program to another thread takes longer than running it.
        jax_options(jax_cpu_enable_async_dispatch=False),
        # Or a small run that never uses a GPU would still take three quarters of its memory.
        environment_variables({PREALLOCATE: os.environ.get(PREALLOCATE, "false")}),
    ):
        jax.devices()


def has_accelerator() -> bool:
    configure()
    return jax.default_backend() != "cpu"


def full_precision() -> Any:
    """A GPU would round products to 10 bits, and so disagree with a CPU and with ONNX."""
    return jax.default_matmul_precision("float32") if has_accelerator() else nullcontext()


def host() -> Any:
    """The CPU, or None where JAX would choose it anyway or the user has ruled it out."""
    allowed = jax.config.values["jax_platforms"] or "cpu"
    return jax.devices("cpu")[0] if has_accelerator() and "cpu" in allowed else None


def device_for(q: Any, compiled_envs: int = 0) -> Any:
    """The CPU for a small Q-function; else None, which is JAX's own first choice."""
    large = getattr(q, "has_convolutions", False) or compiled_envs >= LEAST_COMPILED_ENVS
    return None if large or getattr(q, "weight_count", 0) >= LEAST_WEIGHTS else host()


def placed(arrays: Any, q: Any) -> Any:
    """A program runs where its arguments are, and on an accelerator if they are only NumPy's."""
    return jax.device_put(arrays, device_for(q))
