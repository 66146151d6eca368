"""New instances of a Python environment: in this process, or in workers if its steps are slow."""

import time
from collections.abc import Callable

import numpy as np

from qwell.envs.layout.rows import Layout, VectorEnv, at_step, ended
from qwell.envs.protocols import EnvFactory, as_gymnasium
from qwell.envs.vector.serial import SerialVectorEnv
from qwell.errors import InputError
from qwell.system.machine import usable_cores
from qwell.system.processes import WorkerError

# A step that takes longer outweighs the round trip to a worker process many times over.
SLOW_STEP_SECONDS = 2e-4


def has_slow_steps(env: VectorEnv, layout: Layout) -> bool:
    """Whether each of a few steps is slow. The first alone may only be warming up."""
    outcome = np.zeros((1, layout.outcome_width))
    try:
        for step in range(3):
            if step == 0 or ended(outcome)[0]:
                env.reset([0])
            actions = layout.first_legal(env.views).tolist()
            start = time.perf_counter()
            env.step(actions, outcome, restart=False)
            if time.perf_counter() - start < SLOW_STEP_SECONDS:
                return False
    except InputError as error:
        raise at_step(step + 1, "a first trial", error) from error
    return True


def make_instances(
    make: EnvFactory,
    is_slow: Callable[[], bool],
    layout: Layout,
    time_limit: int | None,
    num_envs: int,
    workers: int | None,
) -> VectorEnv:
    """With `workers` None, a slow environment gets a worker for each core."""
    cores = usable_cores()
    if workers or (workers is None and min(cores, num_envs) > 1 and is_slow()):
        from qwell.envs.vector.workers import WorkerVectorEnv

        try:
            return WorkerVectorEnv(make, layout, time_limit, num_envs, workers or cores)
        except WorkerError:
            if workers:  # otherwise nobody asked for them, and this process can do the work
                raise
    return SerialVectorEnv([as_gymnasium(make()) for _ in range(num_envs)], layout, time_limit)
