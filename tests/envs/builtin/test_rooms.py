from pathlib import Path

import numpy as np
import pytest

import qwell

ROOMS = {(0, 4): 90, (1, 3): 81, (1, 5): 100, (2, 3): 81, (3, 1): 90, (3, 2): 72.9, (3, 4): 90}
ROOMS |= {(4, 0): 81, (4, 3): 82, (4, 5): 100}


ROOMS_CSV = "-1,-1,-1,-1,0,-1\n-1,-1,-1,0,-1,100\n-1,-1,-1,0,-1,-1\n"
ROOMS_CSV += "-1,0,0,-1,0,-1\n0,-1,-1,1,-1,100\n,,,,,\n"


@pytest.mark.parametrize("how", [qwell.solve, qwell.train])
@pytest.mark.parametrize("env", ["qwell/Rooms-v0", "rooms.csv"])
def test_the_values_of_rooms(env, how):
    Path("rooms.csv").write_text(ROOMS_CSV)
    agent = how(env, gamma=0.9)
    found = {
        (room, door): value
        for room in range(5)
        for door, value in enumerate(agent.q_values(room))
        if value > -np.inf
    }
    assert found == pytest.approx(ROOMS)
    assert set(qwell.evaluate(agent).lengths) == {1, 2, 3}


def test_a_missing_door_costs_one_without_the_mask():
    agent = qwell.solve("qwell/Rooms-v0", 0.9, env_args={"mask": False})
    assert agent.q_values(0) == pytest.approx([80, 80, 80, 80, 90, 80])


def test_another_room_can_be_the_goal(cli):
    Path("m.csv").write_text(",Hall,Den,Yard\nHall,,0,\nDen,5,,0\nYard,,0,\n")
    assert cli("solve m.csv --goal hall --gamma 0.5 --json").json["values"] == [0, 5, 2.5]
