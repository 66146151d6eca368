"""Ways that people write logs which could mislead silently."""

from pathlib import Path

import numpy as np
import pytest
from gymnasium import spaces
from probes import Scripted

import qwell
from qwell.offline.logs import read_log


def test_other_columns_decide_neither_separator_nor_decimal_mark():
    header = "date;episode;obs;action;reward;terminated\n"
    Path("a.csv").write_text(header + "01.02.2024;0;0,5;0;1,125;WAHR\n")
    Path("b.csv").write_text(header.replace(";", ",") + "a|b,0,0.5,0,1.125,1\n" * 3)
    assert [read_log(name).steps.reward[0] for name in ("a.csv", "b.csv")] == [1.125, 1.125]


def test_a_logs_columns_must_be_in_a_dicts_order():
    space = spaces.Dict(temp=spaces.Box(0, 9, (1,)), hour=spaces.Box(0, 9, (1,)))
    env = Scripted(lambda t, a: ({"temp": [1], "hour": [2]}, a or 0, True, False, {}), space)
    Path("log.csv").write_text("episode,obs_temp,obs_hour,action,reward,terminated\n0,1,2,1,1,1\n")
    for use in (
        lambda: qwell.evaluate(qwell.fit("log.csv", algo="lspi"), env),
        lambda: qwell.train(env, warm_start="log.csv"),
    ):
        with pytest.raises(qwell.InputError, match="columns run temp, hour"):
            use()
    assert (
        qwell.fit("log.csv", algo="lspi", env=env, columns={"obs": "obs_hour,obs_temp"}).score.mean
        == 1
    )


@pytest.mark.parametrize(
    ("space", "settings"),
    [
        (spaces.Discrete(3, start=1), {}),
        (spaces.Discrete(3, start=1), {"algo": "lspi"}),
        (spaces.Box(1, 3, (1,)), {"action_bins": 3}),
    ],
)
def test_a_recorded_log_fits_and_plays_whatever_the_actions_are(space, settings):
    rng = np.random.default_rng(0)
    env = Scripted(
        lambda t, a: ([rng.random()], -1 - abs(np.sum(a or 0) - 2), True, False, {}), None, space
    )
    qwell.evaluate(
        lambda seen: rng.integers(1, 4),
        env,
        150,
        record="log.csv",
        action_bins=settings.get("action_bins"),
    )
    agent = qwell.fit("log.csv", env=env, out="run", **settings)
    assert agent.score.mean == -1
    assert agent.act([0.5]) == (1 if "action_bins" in settings else 2)
    assert (
        qwell.fit("log.csv", config="run/config.toml").q_values([0.5]) == agent.q_values([0.5])
    ).all()
