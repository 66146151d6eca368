"""The runner for Ray actors (Ape-X; Horgan et al. 2018): they play, and this process learns.

Each actor steps its share of the environments, and a rollout is one piece from each. An actor is
never more than two rollouts ahead, so the learner's updates per step are those of `train_every`.
"""

import sys
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import numpy as np

from qwell.algorithms.algorithm import Algorithm
from qwell.envs.task import Task
from qwell.errors import RunError
from qwell.parallel import cluster
from qwell.parallel.pickling import pack
from qwell.runners.acting import PackedRollout, RolloutActor, packed_noise
from qwell.runners.interface import OnRollout, Played
from qwell.runners.python_envs import Updates, update_program
from qwell.system import runtime
from qwell.types import Array, Schedule

AHEAD = 2  # rollouts that an actor may have been asked for
MOST_DEATHS = 3  # of one actor in a row, with nothing sent between


class _ActorProcess:
    """In an actor's process: its share of the environments."""

    def __init__(self, make_task: Callable[[], Task], algorithm: Algorithm, share: slice) -> None:
        runtime.configure()
        self._task, self._share = make_task(), share
        envs = self._task.make_vector_env(share.stop - share.start, for_training=True)
        self._actor = RolloutActor(algorithm, envs, self._task.layout)

    def start(self, seeds: list[int]) -> None:
        self._actor.start(seeds)

    def play(self, parameters: Any, noise: Array, weight_noise: Any, steps: int) -> PackedRollout:
        if "per_env" in parameters:
            own = jax.tree.map(lambda x: x[self._share], parameters["per_env"])
            parameters = parameters | {"per_env": own}
        stepper = self._actor.stepper(jax.device_put(parameters), noise, weight_noise, steps)
        rollout = self._actor.drive(stepper, steps)
        return rollout._replace(outcomes=rollout.outcomes.astype(np.float32, copy=False))


class _ActorHandle:
    """An actor, and the requests that it has yet to answer, which a successor would take over."""

    def __init__(self, pickled: bytes, share: slice) -> None:
        self.share = share
        self._pickled = pickled
        self._actor = cluster.Actor(pickled)
        self._pending: deque[tuple[Any, Any]] = deque()
        self._seeds: list[int] = []

    def ask(self, *request: Any) -> None:
        self._pending.append((request, self._actor.ask(*request)))

    def start(self, seeds: list[int]) -> None:
        self._pending.clear()
        self._seeds = seeds
        self.ask("start", seeds)

    def collect(self) -> tuple[PackedRollout, bool]:
        """The next rollout, and whether its episodes began anew because the actor had died."""
        for deaths in range(MOST_DEATHS):
            try:
                while (rollout := cluster.collect(self._pending[0][1])) is None:
                    self._pending.popleft()
                self._pending.popleft()
                return rollout, deaths > 0
            except cluster.ActorDied as error:
                cause = error
            if deaths + 1 < MOST_DEATHS:
                print(
                    "qwell: An actor died. A new one takes over its environments.", file=sys.stderr
                )
                self._replace()
        raise RunError(f"An actor keeps dying, so the environment may be crashing it: {cause}")

    def _replace(self) -> None:
        requests = [request for request, _ in self._pending if request[0] == "play"]
        self._actor = cluster.Actor(self._pickled)
        seeds = np.random.default_rng(self._seeds).integers(2**30, size=len(self._seeds))
        self.start(seeds.tolist())
        for request in requests:
            self.ask(*request)

    def close(self) -> None:
        self._actor.close()


class RayRunner:
    env_state = None

    def __init__(self, algorithm: Algorithm, task: Task, actors: int) -> None:
        self._algorithm, self._program = algorithm, update_program(algorithm)
        self._handles = []
        each = algorithm.envs // actors
        for first in range(0, algorithm.envs, each):
            share = slice(first, first + each)
            work = partial(_ActorProcess, task.again, algorithm, share)
            handle = _ActorHandle(pack(work, [task.name], remote=True), share)
            self._handles.append(handle)
            task.on_close(handle.close)

    def start(self, rng: np.random.Generator) -> None:
        seeds = rng.integers(2**30, size=self._algorithm.envs).tolist()
        for handle in self._handles:
            handle.start(seeds[handle.share])

    def run(
        self,
        learner: Any,
        schedule: Schedule,
        steps: int,
        rng: np.random.Generator,
        on_rollout: OnRollout,
    ) -> tuple[Any, Played]:
        noise, weight_noise = packed_noise(schedule.exploration), schedule.draws.get("acting")
        rollout_steps = self._algorithm.rollout_steps
        updates = Updates(self._algorithm, self._program, learner, schedule, overlap=False)
        asked, is_stopping = 0, False
        for index in range(len(noise)):
            parameters = cluster.share(jax.device_get(updates.parameters))
            while asked < min(index + AHEAD, len(noise)) and not is_stopping:
                for handle in self._handles:
                    own = None if weight_noise is None else weight_noise[asked, handle.share]
                    start = steps + asked * rollout_steps
                    handle.ask("play", parameters, noise[asked, :, handle.share], own, start)
                asked += 1
            if index == asked:
                break
            pieces, restarted = zip(*(handle.collect() for handle in self._handles), strict=True)
            if any(restarted):  # no return may run on from the dead actor's last step
                updates.learner = self._algorithm.interrupt(updates.learner)
            updates.add(jax.tree.map(lambda *parts: np.concatenate(parts, 1), *pieces))
            is_stopping |= on_rollout(steps + (index + 1) * rollout_steps)
        return updates.result()
