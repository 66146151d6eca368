import numpy as np
import pytest

import qwell
from qwell.envs.task import Task


def test_the_values_of_corridor():
    agent = qwell.solve("qwell/Corridor-v0", 0.9)
    assert [agent.q_values(s)[1] for s in range(5)] == pytest.approx([0.6561, 0.729, 0.81, 0.9, 1])


def test_the_random_walk_has_the_books_values():
    values = Task("qwell/RandomWalk-v0").model.action_values(1.0, np.full((1000, 2), 0.5)).mean(-1)
    assert values == pytest.approx(-values[::-1], abs=1e-6)
    assert values[-1] == pytest.approx(0.92, abs=0.01)
