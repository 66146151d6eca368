import numpy as np
import pytest
from report_helpers import CORRIDOR

import qwell
from qwell.envs.task import Task
from qwell.report.state_values import OptimalValues, StateGrid


def test_a_grid_world_is_laid_out_as_its_board():
    agent = qwell.solve("FrozenLake-v1")
    with Task("FrozenLake-v1") as task:
        (grid,) = StateGrid(task).draw(agent.q, agent.parameters, step=7)
    assert (grid.step, grid.columns, len(grid.values)) == (7, 4, 16)
    assert np.flatnonzero(np.isinf(grid.values)).tolist() == [5, 7, 11, 12, 15]  # holes and goal


def test_only_one_or_two_continuous_values_fit_on_a_grid():
    with Task("MountainCar-v0") as car, Task("CartPole-v1") as pole:
        corners = StateGrid(car).observations[[0, -1]]
        assert corners == pytest.approx(np.array([[-1.2, 0.07], [0.6, -0.07]]))
        assert StateGrid(pole).observations is None


def test_the_error_is_the_root_mean_square_against_the_optimal_values():
    agent = qwell.solve(CORRIDOR, gamma=0.9)
    with Task(CORRIDOR) as task:
        exact = OptimalValues(task, task.model.action_values(0.9) + 0.25)
    (error,) = exact.error(agent.q, agent.parameters, step=0)
    assert (error.everywhere, error.on_path) == pytest.approx((0.25, 0.25), abs=1e-6)
    assert exact.optimal[:5].tolist() == [[False, True]] * 5
