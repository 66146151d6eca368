import numpy as np
from probes import Fork, training_of
from training.helpers import TABLE

from qwell.runners.acting import RolloutActor


def test_a_rollout_holds_what_was_seen_done_and_paid():
    training = training_of(Fork, **TABLE)
    algorithm, task = training.algorithm, training.task
    actor = RolloutActor(algorithm, task.make_vector_env(4), task.layout)
    actor.start([0, 1, 2, 3])
    noise = np.tile(np.float32([1, 0]), (5, 4, 1))  # explore, and take the first legal action
    parameters = algorithm.actor_parameters(training.state.learner)
    steps = actor.drive(actor.stepper(parameters, noise, None, 0), 0).unpack(
        training.algorithm.spec
    )
    assert steps.observation[:, 0, 0].tolist() == [0, 1, 1, 1, 0]
    assert steps.action[:, 0].tolist() == [0, 1, 1, 1, 0]
    assert steps.reward[:, 0].tolist() == [0, 5, 5, 5, 0]
    assert steps.truncated[:, 0].tolist() == [False, False, False, True, False]
    assert steps.is_first[:, 0].tolist() == [True, False, False, False, True]
