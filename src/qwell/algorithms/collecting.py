"""The compiled half of algorithms that learn on the host: it only keeps an iteration's steps."""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from qwell.algorithms.algorithm import Algorithm
from qwell.replay import ring
from qwell.types import Metrics, Parameters, Schedule, Trajectory


class Collected(NamedTuple):
    parameters: Parameters
    latest: ring.Ring


@dataclass(frozen=True, kw_only=True)
class Collector(Algorithm):
    is_cheap = True

    def kept(self, steps: Trajectory) -> Trajectory:
        return steps._replace(is_first=None)

    def empty_ring(self) -> ring.Ring:
        example = self.kept(self.example_rollout())
        return ring.empty_ring(example, self.spec.iteration_rollouts * self.rollout)

    def update(
        self, learner: Collected, steps: Trajectory, schedule: Schedule
    ) -> tuple[Collected, Metrics]:
        latest = ring.append(learner.latest, self.kept(steps))
        nothing = jnp.zeros((), jnp.float32)
        return learner._replace(latest=latest), Metrics(nothing, nothing, nothing)

    def drain(self, learner: Collected) -> tuple[Collected, Trajectory]:
        """The emptied state, and the steps, [time, env], valid until the next `update`."""
        emptied, steps = drain(learner.latest)
        return learner._replace(latest=emptied), steps


def drain(latest: ring.Ring) -> tuple[ring.Ring, Trajectory]:
    on_host = jax.device_get(latest)
    steps = jax.tree.map(lambda x: x[: on_host.filled], on_host.steps)
    return latest._replace(head=np.zeros((), np.int32), filled=np.zeros((), np.int32)), steps


def without_padding(steps: Trajectory) -> Trajectory:
    """From [a, b] steps to one axis, less those that a vector environment spent on resets."""
    steps = jax.tree.map(lambda x: x.reshape(-1, *x.shape[2:]), steps)
    if steps.is_padding is None:
        return steps
    is_real = ~steps.is_padding
    return jax.tree.map(lambda x: x[is_real], steps._replace(is_padding=None))
