from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from probes import Scripted

import qwell


def test_a_tables_csv_refuses_other_states_and_a_grids_takes_the_nearest():
    qwell.export(qwell.solve("qwell/Rooms-v0"), "rooms.csv")
    qwell.load("rooms.csv").save("rooms.safetensors")
    for table in map(qwell.load, ("rooms.csv", "rooms.safetensors")):
        for state in (6, -1, 2.5, np.nan):
            with pytest.raises(qwell.InputError, match="observation"):
                table.act(state)
        assert qwell.evaluate(table, "qwell/Rooms-v0", 3).mean >= 100
        with pytest.raises(qwell.InputError, match="but Taxi-v4 has"):
            qwell.evaluate(table, "Taxi-v4")
    env = Scripted(
        lambda t, a: ([t / 2], 1, t == 4, False, {}), spaces.Box(0, 3), spaces.Discrete(2)
    )
    grid = qwell.train(env, algo="q-learning", grid_step=1, steps=200, evaluate_every=0)
    qwell.export(grid, "grid.csv")
    assert qwell.load("grid.csv").q_values([1.2]).tolist() == grid.q_values([1.2]).tolist()


@pytest.fixture(
    scope="module",
    params=[
        ("qwell/Rooms-v0", {}),
        ("Blackjack-v1", {"algo": "double-q"}),
        ("qwell/HeatPump-v0", {}),
        ("MountainCar-v0", {"algo": "q-learning", "grid_step": [0.1, 0.01]}),
    ],
    ids=lambda case: case[0],
)
def table(request, tmp_path_factory):
    env, settings = request.param
    run = tmp_path_factory.mktemp("run")
    quick = {"steps": 4000, "evaluate_every": 0, "twin": False, "report": False}
    agent = qwell.train(env, out=run, **quick, **settings)
    assert len(np.unique(agent.q_table()[1])) > 2
    return env, agent, run


@pytest.mark.parametrize("european", [False, True])
def test_a_table_goes_to_csv_and_back(cli, table, european):
    env, agent, run = table
    assert cli("export", run, "--to", "q.csv").status == 0
    if european:
        header, *rows = Path("q.csv").read_text().replace(",", ";").replace(".", ",").splitlines()
        Path("q.csv").write_text(
            "\n".join(["My table", header.upper(), "", *rows[::-1]]), "utf-8-sig"
        )
    loaded, made = qwell.load("q.csv"), gymnasium.make(env)
    for seed in range(10):
        observation, _ = made.reset(seed=seed)
        assert (loaded.q_values(observation) == agent.q_values(observation)).all()
    assert qwell.evaluate(loaded, env, 10).mean == qwell.evaluate(agent, env, 10).mean
