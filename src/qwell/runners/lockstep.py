"""Many seeds of one run under `jax.vmap`, so that an accelerator has enough to do.

Each seed is an ordinary run, in a thread of its own. Only one thread runs at a time, until it
needs an iteration. Once all of them do, one vectorised program serves them.
"""

import contextlib
import threading
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp

from qwell.algorithms.algorithm import Algorithm
from qwell.runners.compiled_envs import CompiledRunner, iterate
from qwell.system import programs


def _iterate_all(algorithm: Algorithm, env: Any, seeds: list[Any], updates: Any, *rest: Any) -> Any:
    """The numbers of updates and rollouts are shared, or `vmap` would copy replay at each."""

    def one_seed(learner: Any, envs: Any, schedule: Any, uniforms: Any) -> Any:
        schedule = schedule._replace(updates=updates)
        return iterate(algorithm, env, learner, envs, schedule, uniforms, *rest)

    results = jax.vmap(one_seed)(*jax.tree.map(lambda *each: jnp.stack(each), *seeds))
    return [jax.tree.map(lambda x, seed=seed: x[seed], results) for seed in range(len(seeds))]


class Lockstep:
    def __init__(self, seeds: int) -> None:
        self.is_interrupted = False
        self._seeds = self._running = seeds
        self._turn = threading.Condition()
        self._requests: dict[CompiledRunner, tuple[Any, ...]] = {}
        self._results: dict[CompiledRunner, Any] = {}
        self._program: Callable[..., Any] | None = None

    @contextlib.contextmanager
    def seed(self) -> Iterator[None]:
        """Around the whole of one seed's run."""
        with self._turn:
            try:
                yield
            finally:
                self._running -= 1
                self._serve_if_all_wait()

    def join(self, runner: CompiledRunner, algorithm: Algorithm) -> None:
        self._program = self._program or programs.shared(_iterate_all, algorithm, env=runner.env)
        runner.iterate = partial(self._iterate, runner)

    def _iterate(self, runner: CompiledRunner, *arguments: Any) -> Any:
        self._requests[runner] = jax.device_put(arguments, jax.devices()[0])
        self._serve_if_all_wait()
        self._turn.wait_for(lambda: runner in self._results)
        if isinstance(result := self._results.pop(runner), Exception):
            raise result
        return result

    def _serve_if_all_wait(self) -> None:
        if len(self._requests) < self._running:
            return
        requests, self._requests = self._requests, {}
        # Seeds that were resumed from different steps have different schedules.
        groups: dict[tuple[int, ...], list[CompiledRunner]] = {}
        for runner, (_, _, _, schedule, _, rollouts, _) in requests.items():
            groups.setdefault((int(rollouts), *schedule.updates.tolist()), []).append(runner)
        for runners in groups.values():
            env, _, _, schedule, _, rollouts, limit = requests[runners[0]]
            seeds = [requests[runner][1:5] for runner in runners]
            seeds += seeds[:1] * (self._seeds - len(seeds))  # one size means one program
            assert self._program is not None
            try:
                results = self._program(env, seeds, schedule.updates, rollouts, limit)
            except Exception as error:  # every seed must hear of it, or it would wait for ever
                results = [error] * len(runners)
            self._results.update(zip(runners, results, strict=False))
        self._turn.notify_all()
