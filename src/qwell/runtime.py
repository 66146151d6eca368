"""The process-wide JAX settings that short runs and quick single actions depend on."""

import os
from functools import cache

import jax
import platformdirs


@cache
def configure() -> None:
    """Apply them once, leaving alone whatever the user has chosen."""
    if "JAX_CPU_ENABLE_ASYNC_DISPATCH" not in os.environ:
        # Handing a tiny program to another thread takes longer than running it.
        jax.config.update("jax_cpu_enable_async_dispatch", False)
    if jax.config.values["jax_compilation_cache_dir"] is None:
        folder = platformdirs.user_cache_path("qwell") / "compiled"
        jax.config.update("jax_compilation_cache_dir", str(folder))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.01)
