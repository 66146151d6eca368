"""The runner for Python environments: a rollout is played, and one compiled call learns from it."""

import contextlib
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from qwell.algorithms.algorithm import Algorithm
from qwell.envs.layout import rows
from qwell.envs.layout.rows import REWARD, Layout, VectorEnv
from qwell.runners.acting import PackedRollout, RolloutActor, Stepper, packed_noise
from qwell.runners.interface import OnRollout, Played
from qwell.system import programs
from qwell.types import Array, Schedule


def _update(algorithm: Algorithm, learner: Any, rollout: PackedRollout, schedule: Schedule) -> Any:
    steps = rollout.unpack(algorithm.spec)
    learner, metrics = algorithm.update(learner, steps, schedule)
    return learner, jnp.stack(metrics)


def update_program(algorithm: Algorithm) -> Any:
    return programs.shared(_update, algorithm, donate=0)


class Updates:
    """An iteration's rollouts on their way through the algorithm.

    With `overlap`, a thread learns from one rollout while the next is played. That one is then
    played with older parameters, but always the same ones, so a seed still repeats its run.
    """

    def __init__(
        self, algorithm: Algorithm, program: Any, learner: Any, schedule: Schedule, overlap: bool
    ) -> None:
        self.learner = learner
        self.parameters = algorithm.actor_parameters(learner)
        self._algorithm, self._program = algorithm, program
        self._columns, self._structure = jax.tree.flatten(schedule._replace(exploration=None))  # type: ignore[arg-type]
        self._outcomes: list[Array] = []
        self._metrics: list[Array] = []
        self._thread = ThreadPoolExecutor(1) if overlap else None
        self._pending: Future[None] | None = None

    def add(self, rollout: PackedRollout) -> None:
        index = len(self._outcomes)
        schedule = jax.tree.unflatten(self._structure, [x[index, ...] for x in self._columns])
        self._outcomes.append(rollout.outcomes[..., REWARD:].astype(float))
        rollout = rollout._replace(outcomes=rollout.outcomes.astype(np.float32, copy=False))
        if self._thread is None:
            self._update(rollout, schedule)
            self.parameters = self._algorithm.actor_parameters(self.learner)
            return
        self.wait()
        parameters = self._algorithm.actor_parameters(self.learner)
        self.parameters = jax.device_put(parameters, may_alias=False)
        self._pending = self._thread.submit(self._update, rollout, schedule)

    def _update(self, rollout: PackedRollout, schedule: Schedule) -> None:
        self.learner, metrics = self._program(self.learner, rollout, schedule)
        self._metrics.append(np.asarray(metrics))

    def wait(self) -> None:
        if self._pending:
            self._pending.result()

    def result(self) -> tuple[Any, Played]:
        self.wait()
        outcomes = np.concatenate(self._outcomes)
        is_padding = rows.is_padding(outcomes) if self._algorithm.spec.padded else None
        metrics = np.array(self._metrics)
        return self.learner, Played(
            outcomes[..., REWARD], rows.ended(outcomes), is_padding, metrics
        )

    def close(self) -> None:
        if self._thread:
            self._thread.shutdown()


class PythonRunner:
    env_state = None

    def __init__(
        self, algorithm: Algorithm, envs: VectorEnv, layout: Layout, *, overlap: bool = False
    ) -> None:
        self.envs, self._algorithm, self._overlap = envs, algorithm, overlap
        self._actor = RolloutActor(algorithm, envs, layout)
        self._program = update_program(algorithm)

    def start(self, rng: np.random.Generator) -> None:
        self._actor.start(rng.integers(2**30, size=len(self.envs.views)).tolist())

    def run(
        self,
        learner: Any,
        schedule: Schedule,
        steps: int,
        rng: np.random.Generator,
        on_rollout: OnRollout,
    ) -> tuple[Any, Played]:
        return self._actor.drive(self.stepper(learner, schedule, steps, on_rollout), steps)

    def stepper(
        self, learner: Any, schedule: Schedule, steps: int, on_rollout: OnRollout
    ) -> Stepper:
        """`run`, for a caller that takes the actions itself."""
        weight_noise = schedule.draws.get("acting")
        updates = Updates(self._algorithm, self._program, learner, schedule, self._overlap)
        with contextlib.closing(updates):
            for index, noise in enumerate(packed_noise(schedule.exploration)):
                weights = None if weight_noise is None else weight_noise[index]
                rollout = yield from self._actor.stepper(updates.parameters, noise, weights, steps)
                updates.add(rollout)
                steps += self._algorithm.rollout_steps
                if on_rollout(steps):
                    break
            return updates.result()
