"""The process-wide JAX settings that short runs and quick single actions depend on."""

import os
from contextlib import nullcontext
from functools import cache
from typing import Any

import jax
import platformdirs

# Below these, launching a kernel or crossing to an accelerator takes longer than the arithmetic.
LEAST_WEIGHTS, LEAST_COMPILED_COPIES = 500_000, 512


@cache
def configure() -> None:
    """Apply them once, leaving alone whatever the user has chosen."""
    if "JAX_CPU_ENABLE_ASYNC_DISPATCH" not in os.environ:
        # Handing a tiny program to another thread takes longer than running it.
        jax.config.update("jax_cpu_enable_async_dispatch", False)
    # Or a small run that never uses a GPU would still take three quarters of its memory.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    if jax.config.values["jax_compilation_cache_dir"] is None:
        folder = platformdirs.user_cache_path("qwell") / "compiled"
        jax.config.update("jax_compilation_cache_dir", str(folder))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.01)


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


def device_for(q: Any, compiled_copies: int = 0) -> Any:
    """The CPU for a small Q-function; else None, which is JAX's own first choice."""
    large = getattr(q, "convolutions", "none") != "none" or compiled_copies >= LEAST_COMPILED_COPIES
    return None if large or getattr(q, "weight_count", 0) >= LEAST_WEIGHTS else host()


def placed(arrays: Any, q: Any) -> Any:
    """A program runs where its arguments are, and on an accelerator if they are only NumPy's."""
    return jax.device_put(arrays, device_for(q))
