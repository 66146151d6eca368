"""The built-in environments, their exact answers, and reward matrices as files."""

from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium.envs.toy_text import FrozenLakeEnv
from gymnasium.utils.env_checker import check_env
from hypothesis import given
from hypothesis import strategies as st

import qwell
from qwell.envs.builtin import BUILT_IN
from qwell.envs.builtin.matrix_file import read_matrix
from qwell.envs.task import Task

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


def test_the_values_of_corridor():
    agent = qwell.solve("qwell/Corridor-v0", 0.9)
    assert [agent.q_values(s)[1] for s in range(5)] == pytest.approx([0.6561, 0.729, 0.81, 0.9, 1])


def test_tic_tac_toe_at_best_and_at_random():
    assert qwell.evaluate(qwell.solve("qwell/TicTacToe-v0"), episodes=3).mean == pytest.approx(1.4)
    rng = np.random.default_rng(0)
    score = qwell.evaluate(lambda board: rng.integers(9), "qwell/TicTacToe-v0", episodes=3000)
    marks = score.lengths - (score.returns < 1)
    assert marks.mean() == pytest.approx(3.4583, abs=3 * marks.std() / 3000**0.5)


@pytest.mark.parametrize(
    ("repeat", "best", "parcels"), [(1, 117, 1), (0.26, 31.16, 1), (0.24, 30, 30)]
)
def test_warehouse_flips_at_a_quarter(repeat, best, parcels):
    agent = qwell.solve("qwell/Warehouse-v0", 1.0, env_args={"repeat_reward": repeat})
    score = qwell.evaluate(agent, episodes=1, goal="parcels")
    assert (score.mean, score.goals[0]) == (pytest.approx(best), parcels)


def test_the_random_walk_has_the_books_values():
    values = Task("qwell/RandomWalk-v0").model.action_values(1.0, np.full((1000, 2), 0.5)).mean(-1)
    assert values == pytest.approx(-values[::-1], abs=1e-6)
    assert values[-1] == pytest.approx(0.92, abs=0.01)


@pytest.mark.parametrize("name", BUILT_IN)
def test_built_in_environments_are_valid_and_can_be_drawn(name):
    env = gymnasium.make(f"qwell/{name}-v0", render_mode="rgb_array").unwrapped
    check_env(env)
    listed = env.model.outcomes
    assert np.bincount(listed["pair"], listed["probability"])[listed["pair"]] == pytest.approx(1)
    env.reset(seed=0)
    assert len(np.unique(env.render().reshape(-1, 3), axis=0)) > 10


def test_frozen_lake_has_its_published_value():
    assert qwell.solve("FrozenLake-v1", 0.99).q_values(0).max() == pytest.approx(0.542, abs=1e-3)


def lake_with(row):
    env = gymnasium.make("FrozenLake-v1", is_slippery=False)
    env.unwrapped.P[0][1] = row
    return env


class Misdescribed(FrozenLakeEnv):
    def step(self, action):
        return super().step((action + 2) % 4)


@pytest.mark.parametrize(
    ("env", "settings", "cause"),
    [
        ("Blackjack-v1", {}, "no known model"),
        ("Taxi-v4", {"env_args": {"fickle_passenger": True}}, "no known model"),
        (
            lambda: gymnasium.wrappers.ClipReward(gymnasium.make("Taxi-v4"), -1, 1),
            {},
            "no known model",
        ),
        (lambda: lake_with([(0.5, 4, 0, False)]), {}, r"P\[0\]\[1\] has probabilities"),
        (Misdescribed, {}, "which P does not allow"),
        ("qwell/Rooms-v0", {"gamma": 1.0}, "never settle"),
    ],
)
def test_what_cannot_be_solved_is_refused(env, settings, cause):
    with pytest.raises(qwell.InputError, match=cause):
        qwell.solve(env, **settings)


def matrix_from(text, encoding="utf-8"):
    Path("m.csv").write_bytes(text.encode(encoding))
    return read_matrix("m.csv")[0]


CELL = st.sampled_from([None, None, 0, 0.5, 100, -2.25, 7])


@given(
    cells=st.integers(3, 5).flatmap(
        lambda n: st.lists(st.lists(CELL, min_size=n, max_size=n), min_size=n, max_size=n)
    ),
    separator=st.sampled_from([",", ";", "\t", ", "]),
    no_door=st.sampled_from(["-1", "", "−1"]),
    labels=st.sampled_from([None, "names", "numbers", "header", "side"]),
    title=st.booleans(),
    gaps=st.booleans(),
    encoding=st.sampled_from(["utf-8", "utf-8-sig"]),
    ending=st.sampled_from(["\n", "\r\n"]),
)
def test_a_matrix_reads_the_same_however_it_is_saved(
    cells, separator, no_door, labels, title, gaps, encoding, ending
):
    for row in cells:
        row[-1] = 3 if row[-1] is None else row[-1]
    mark = "," if separator == ";" else "."
    rows = [
        [no_door if cell is None else str(cell).replace(".", mark) for cell in row] for row in cells
    ]
    names = [str(i) if labels == "numbers" else f"Room {i}" for i in range(len(cells))]
    if labels in ("names", "numbers", "side"):
        rows = [[name, *row] for name, row in zip(names, rows, strict=True)]
    if labels in ("names", "numbers", "header"):
        rows.insert(0, names if labels == "header" else ["", *names])
    lines = ["Rewards by room"] * title + [separator.join(row) for row in rows]
    text = (ending * (1 + gaps)).join(lines) + ending + gaps * (separator * len(cells) + ending)
    np.testing.assert_array_equal(matrix_from(text, encoding), np.array(cells, float))


def test_columns_are_matched_to_rows_by_label():
    np.testing.assert_array_equal(matrix_from(",B,A\nA,1,2\nB,3,4\n"), [[2, 1], [4, 3]])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("0,1,2\n\n5,1\n3,4,5\n", "Row 3 of m.csv has 2 cells"),
        ("5,1,2\n5,x,1\n3,4,5\n", "Row 2 of m.csv holds 'x'"),
        ("5,1,2\n5,nan,1\n3,4,5\n", "Row 2 of m.csv holds nan"),
        ("5,1,2\n3,4,5\n", "2 rows of rewards and 3 columns"),
        ("5;1.000\n3;4\n", "could be a decimal or thousands"),
        (",A,B\nA,1,2\nB,3,4\nTotal,4,6\n", "3 rows of rewards and 2 columns"),
        ("", "holds no rewards"),
    ],
)
def test_a_bad_matrix_is_refused_with_its_row(text, cause):
    with pytest.raises(qwell.InputError, match=cause):
        matrix_from(text)
