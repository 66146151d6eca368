from probes import Fork, training_of
from training.helpers import POLE, TABLE

import qwell


def test_a_callback_can_cut_an_iteration_short():
    training = training_of(Fork, **TABLE)
    schedule, learner = training.schedule(5), training.state.learner
    _, played = training.runner.run(learner, schedule, 0, training.rng, lambda steps: steps >= 40)
    assert (played.reward.shape, len(played.metrics)) == ((10, 4), 2)


def test_learning_in_a_thread_still_repeats_its_run():
    settings = POLE | {"steps": 2000, "twin": False, "evaluate_every": 0}
    first, again = (qwell.train("CartPole-v1", overlap=True, **settings) for _ in range(2))
    assert first.history == again.history
    assert "loss" in first.history[-1]
