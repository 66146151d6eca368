import jax
import numpy as np
from probes import trajectory

from qwell.algorithms import LSPI, Spec
from qwell.algorithms.collecting import without_padding


def test_an_iterations_real_steps_are_handed_over_once():
    algorithm = LSPI(envs=1, rollout=2, spec=Spec((0,), 2, padded=True, iteration_rollouts=3))
    steps = trajectory([1, 2])._replace(
        is_padding=np.bool_([[1], [0]]), is_first=np.bool_([[0], [1]])
    )
    learner, _ = jax.jit(algorithm.update)(algorithm.init(None).learner, steps, None)
    learner, drained = algorithm.drain(learner)
    assert without_padding(drained).reward.tolist() == [2]
    assert algorithm.drain(learner)[1].reward.size == 0
