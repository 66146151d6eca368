import numpy as np
import pytest
from gymnasium import spaces
from probes import Scripted
from simulators import Counted, Simulator

import qwell
from qwell.envs.task import Task
from qwell.evaluation.collect import random_play, sample_of


def test_random_play_gives_whole_episodes_in_order_and_cuts_the_last():
    with Task(Simulator) as task:
        steps = random_play(task, task.make_vector_env(4), 45, seed=0)
    assert np.flatnonzero(steps.is_last).tolist() == [9, 19, 29, 39, 44]
    assert np.flatnonzero(steps.terminated).tolist() == [9, 19, 29, 39]
    assert steps.observation[:, 0] == pytest.approx(np.arange(45) % 10 / 10)


@pytest.mark.parametrize(("budget", "size"), [(None, 3000), (10**6, 3000), (4000, 1000), (9, 400)])
def test_a_sample_follows_the_budget(budget, size):
    with Task(Simulator, steps=budget) as task:
        assert len(sample_of(task, seed=0).reward) == size


def test_a_sample_that_decides_shapes_is_the_same_for_any_budget():
    with Task(Simulator, steps=1000) as task:
        assert len(sample_of(task, seed=0, sets_shapes=True).reward) == 3000
    counter = Scripted(
        lambda age, _: ([age], 0, age == 5, False, {}), spaces.Box(0, 2**40, (1,), int)
    )
    with Task(counter, steps=1000) as task:
        assert len(sample_of(task, seed=0).reward) == 3000


def test_placing_a_grid_does_not_spend_a_small_budget_several_times():
    Counted.alive = Counted.peak = Counted.steps = 0
    qwell.train(Counted, algo="q-learning", bins=2, steps=1000)
    assert Counted.steps < 2500
