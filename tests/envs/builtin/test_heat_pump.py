import numpy as np
import pytest

from qwell.envs.builtin.heat_pump import HeatPump


@pytest.mark.parametrize(("hour", "home", "cost"), [(0, 0, 0.3), (17, 0, 1.35), (0, 1, 1.65)])
def test_an_hour_at_full_power_costs_its_tariff_and_any_discomfort(hour, home, cost):
    env = HeatPump()
    state = np.ravel_multi_index((3, 0, hour, home), env.observation_space.nvec)
    assert env.reset(seed=0, options={"state": state})[0].tolist() == [18, 0, hour, home]
    assert env.step(4)[1] == pytest.approx(-cost)


def test_the_thermostat_heats_more_the_colder_it_is():
    assert [HeatPump.thermostat([degrees]) for degrees in (15, 20, 22)] == [4, 2, 0]
