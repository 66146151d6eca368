import pytest

import qwell


@pytest.mark.parametrize(
    ("repeat", "best", "parcels"), [(1, 117, 1), (0.26, 31.16, 1), (0.24, 30, 30)]
)
def test_warehouse_flips_at_a_quarter(repeat, best, parcels):
    agent = qwell.solve("qwell/Warehouse-v0", 1.0, env_args={"repeat_reward": repeat})
    score = qwell.evaluate(agent, episodes=1, goal="parcels")
    assert (score.mean, score.goals[0]) == (pytest.approx(best), parcels)
