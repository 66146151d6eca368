import numpy as np
import pytest

from qwell.maths import epsilon_greedy


@pytest.mark.parametrize("hold", [False, True])
def test_the_share_of_random_steps_is_the_one_logged(hold):
    holds = epsilon_greedy.Holds() if hold else None
    noise = epsilon_greedy.draw_noise(np.random.default_rng(0), np.full(2000, 0.1), 50, holds)
    assert noise.explore.mean() == pytest.approx(epsilon_greedy.random_share(0.1, hold), abs=0.02)


def test_a_held_action_carries_on_into_the_next_draw():
    holds = epsilon_greedy.Holds(left=[3], pick=[0.25])
    noise = epsilon_greedy.draw_noise(np.random.default_rng(0), np.zeros(5), 1, holds)
    assert noise.explore.ravel().tolist() == [1, 1, 1, 0, 0]
    assert noise.uniform[:3].ravel().tolist() == [0.25] * 3
