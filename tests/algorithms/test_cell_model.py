import numpy as np

from qwell.algorithms.cell_model import ANY_ACTION, MOST_CELLS, CellModel
from qwell.types import Trajectory


def steps_of(rows, mask=None):
    cell, action, reward, discount, reached = np.array(rows).T
    keys = [np.uint32(each) for each in (cell, reached)]
    return Trajectory(keys[0], mask, action, None, reward, discount, None, keys[1], None)


def test_one_plan_heads_for_what_is_untried_and_another_for_the_reward():
    model = CellModel(actions=2)
    often = [(10, 0, 1, 0, 10), (10, 1, 0, 1, 20), (20, 0, 0, 1, 30), (20, 1, 0, 1, 10)]
    model.add(steps_of([*often * 50, (30, 0, 0, 1, 30)]))
    assert model.keys.tolist() == [10, 20, 30]
    novelty, reward = model.plans(0.9, 1, np.random.default_rng(0))
    assert novelty.tolist() == [1, 0, ANY_ACTION]
    assert reward.tolist()[:2] == [0, 1]


def test_an_illegal_action_does_not_count_as_untried():
    model = CellModel(actions=2)
    model.add(steps_of([(1, 0, 0, 1, 2)] * 50, mask=np.array([[True, False]] * 50)))
    model.add(steps_of([(2, 0, 0, 1, 2)]))
    assert model.plans(0.9, 1, np.random.default_rng(0))[0].tolist() == [0, ANY_ACTION]


def test_a_full_model_takes_no_more_cells():
    model = CellModel(actions=2)
    model.add(steps_of([(key, 0, 0, 1, key + 1) for key in range(MOST_CELLS + 9)]))
    assert len(model.keys) == model.arrays["tries"].sum() == MOST_CELLS
