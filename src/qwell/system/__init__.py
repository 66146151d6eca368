"""The machine, its processes, and how JAX is set up on it."""
