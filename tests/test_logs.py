"""Reading logs, and learning from them."""

import json
import warnings
from pathlib import Path

import gymnasium
import jax
import numpy as np
import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st
from probes import FORK, FORK_VALUES, Fork, fork_values

import qwell
from qwell.envs.builtin.heat_pump import HeatPump
from qwell.offline.logs import read_log

CLEAN = """episode,obs_a,obs_b,action,reward,terminated
0,0.5,1,0,1.25,0
0,1.5,2,1,-2,1
1,2.5,3,1,0,0
1,3.5,4,0,3,0
1,4.5,5,,,
"""


def steps_of(text, columns=None, encoding="utf-8"):
    Path("log.csv").write_bytes(text.encode(encoding))
    return jax.tree.map(np.ndarray.tolist, read_log("log.csv", columns).steps)


def test_the_next_observation_is_the_following_row():
    steps = steps_of(CLEAN)
    assert steps.observation == [[0.5, 1], [1.5, 2], [2.5, 3], [3.5, 4]]
    assert [steps.next_observation[i] for i in (0, 2, 3)] == [[1.5, 2], [3.5, 4], [4.5, 5]]
    assert (steps.action, steps.reward) == ([0, 1, 1, 0], [1.25, -2, 0, 3])
    assert (steps.terminated, steps.truncated) == ([0, 1, 0, 0], [False, False, False, True])
    assert steps_of(CLEAN.replace("5,,,", "5,1,99,0")) == steps


def test_next_obs_columns_are_used_where_present_and_matched_by_name():
    text = "episode,obs_a,obs_b,next_obs_b,next_obs_a,action,reward,terminated\n7,1,2,4,3,0,1,0\n"
    steps = steps_of(text)
    assert (steps.next_observation, steps.truncated) == ([[3, 4]], [True])


@given(
    separator=st.sampled_from([",", ";", "\t"]),
    case=st.sampled_from([str.lower, str.upper, str.title]),
    flags=st.sampled_from([("0", "1"), ("FALSE", "TRUE"), ("false", "True"), ("no", "Yes")]),
    title=st.booleans(),
    blanks=st.booleans(),
    padded=st.booleans(),
    interleaved=st.booleans(),
    encoding=st.sampled_from(["utf-8", "utf-8-sig"]),
    ending=st.sampled_from(["\n", "\r\n"]),
)
def test_a_log_reads_the_same_however_it_is_saved(
    separator, case, flags, title, blanks, padded, interleaved, encoding, ending
):
    header, *rows = (line.split(",") for line in CLEAN.splitlines())
    rows = [[f"run {row[0]}", *row[1:5], row[5] and flags[int(row[5])]] for row in rows]
    if separator == ";":
        rows = [[cell.replace(".", ",") for cell in row] for row in rows]
    rows = [rows[i] for i in (0, 2, 3, 1, 4)] if interleaved else rows
    rows[2:2] = [[""], [""] * 6] * blanks
    lines = [(separator + " " * padded).join(row) for row in (list(map(case, header)), *rows)]
    text = ending.join(["Plant log, week 3", ""] * title + lines) + ending * (1 + blanks)
    assert steps_of(text, encoding=encoding) == steps_of(CLEAN)


def test_flags_map_other_column_names():
    text = CLEAN.replace("obs_a,obs_b", "Room Temp,hour").replace("reward", "profit")
    assert steps_of(text, {"obs": "Room Temp,hour", "reward": "Profit"}) == steps_of(CLEAN)


def test_a_decimal_comma_is_found_however_late_it_comes():
    rows = "".join(f"0;{i};0;1;0\n" for i in range(300))
    assert steps_of(f"episode;obs;action;reward;terminated\n{rows}0;1;0;2,5;1\n").reward[-1] == 2.5


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("reward", "profit", "no column reward"),
        ("1,2.5,3,1,0,0", "\n1,2.5,3,1,,0", "Row 5 of log.csv, column reward, is empty"),
        ("1,2.5,3,1,0,0", ",2.5,3,1,0,0", "Row 4 of log.csv, column episode, is empty"),
        ("4.5,5", "4.5,", "Row 6 of log.csv, column obs_b, is empty"),
        ("1.25", "inf", "Row 2 of log.csv, column reward, holds inf"),
        ("1.25", "n/a", "Row 2 of log.csv, column reward, holds 'n/a'"),
        ("0,3,0", "0.5,3,0", "Row 5 of log.csv, column action, holds 0.5"),
        ("-2,1", "-2,2", "Row 3 of log.csv, column terminated, holds 2"),
        ("-2,1", "-2", "Row 3 of log.csv has 5 cells"),
        ("obs_b", "obs_a", "two columns named obs_a"),
    ],
)
def test_a_fault_is_named_with_its_row(old, new, cause):
    with pytest.raises(qwell.InputError, match=cause):
        steps_of(CLEAN.replace(old, new))


def test_parquet_may_hold_a_vector_in_a_cell():
    columns = {
        "Episode": [0, 0, 1, 1, 1],
        "obs": [[i + 0.5, i + 1] for i in range(5)],
        "action": [0, 1, 1, 0, None],
    }
    columns |= {"reward": [1.25, -2, 0, 3, None], "terminated": [False, True, False, False, None]}
    pyarrow.parquet.write_table(pyarrow.table(columns), "log.parquet")
    assert jax.tree.map(np.ndarray.tolist, read_log("log.parquet").steps) == steps_of(CLEAN)


def fork_log(name="log.csv", episodes=3000):
    rng = np.random.default_rng(0)
    qwell.evaluate(
        lambda state: state + rng.integers(2), Fork, episodes, record=name, max_episode_steps=4
    )
    return name


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"learner": "network"},
        {"algo": "qr-dqn", "batch_size": 32},
        {"algo": "lspi"},
        {"algo": "lspi", "features": lambda seen: [1, seen[0]]},
        {"algo": "fitted-q"},
        {"algo": "fitted-q", "regressor": "neighbours"},
    ],
)
def test_fit_finds_the_best_values_from_random_play_and_estimates_them(settings):
    agent = qwell.fit(fork_log("log.parquet"), gamma=FORK["gamma"], **settings)
    np.testing.assert_allclose(fork_values(agent), FORK_VALUES, atol=2.5)
    assert agent.estimate.value == pytest.approx(20, abs=2)
    assert agent.estimate.logged_value == pytest.approx(10, abs=2)
    assert agent.findings == []


def half_random(seed=0):
    rng = np.random.default_rng(seed)
    return lambda seen: rng.integers(2) if rng.random() < 0.5 else int(seen[2] + seen[3] > 0)


def test_fit_beats_a_half_random_controller(cli):
    logged = qwell.evaluate(half_random(), "CartPole-v1", 150, record="log.csv")
    assert cli("fit log.csv --out run --json").json["steps"] == logged.lengths.sum()
    means = [cli("eval run --env CartPole-v1 --episodes 20 --json").json["mean_return"]]
    # Some seeds fall well short, and rounding decides which, so the median is what counts.
    others = (qwell.fit("log.csv", seed=seed) for seed in (1, 2))
    means += [qwell.evaluate(agent, "CartPole-v1", 10).mean for agent in others]
    assert np.median(means) > 450 > logged.mean
    assert "nothing to continue" in cli("resume run").err


def test_fit_keeps_to_what_the_log_supports_and_says_when_that_is_little():
    rng = np.random.default_rng(0)
    rows = (
        f"{i},{x:.3f},{int(x > 0)},-5,1\n"
        for i, x in enumerate(rng.choice([-1, 1], 2000) * rng.uniform(0.5, 1, 2000))
    )
    Path("log.csv").write_text("episode,obs,action,reward,terminated\n" + "".join(rows))
    agent = qwell.fit("log.csv")
    assert [agent.act([x]) for x in (-0.9, -0.6, 0.6, 0.9)] == [0, 0, 1, 1]
    assert agent.q_values([0.7]).max() == pytest.approx(-5, abs=0.1)
    assert [finding.kind for finding in agent.findings] == ["thin-coverage"]


@pytest.mark.parametrize("settings", [{}, {"algo": "dqn"}])
def test_a_log_warm_starts_training(settings):
    agent = qwell.train(Fork, warm_start=fork_log(episodes=10_000), steps=100, **FORK, **settings)
    np.testing.assert_allclose(fork_values(agent), FORK_VALUES, atol=3)
    with pytest.raises(qwell.InputError, match="does not fit"):
        qwell.train("CartPole-v1", warm_start="log.csv")


@pytest.fixture
def minari_data_set(monkeypatch, tmp_path):
    """Records random play under an id, and gives the data set's metadata file."""
    import minari

    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))

    def record(made, name):
        env, rng = minari.DataCollector(made), np.random.default_rng(0)
        for seed in range(5):
            env.reset(seed=seed)
            while not any(env.step(int(rng.integers(env.action_space.n)))[2:4]):
                pass
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            env.create_dataset(name)
        return tmp_path / name / "data" / "metadata.json"

    return record


@pytest.mark.parametrize("space", ["observation_space", "action_space"])
def test_a_minari_file_cannot_run_code(minari_data_set, monkeypatch, tmp_path, space):
    file = minari_data_set(gymnasium.make("qwell/Corridor-v0"), "corridor-v0")
    Path("planted.py").write_text("open('ran', 'w').close()")
    monkeypatch.syspath_prepend(tmp_path)
    metadata = json.loads(file.read_text())
    spec = json.loads(metadata["env_spec"]) | {"entry_point": "planted:Env"}
    metadata["env_spec"] = json.dumps(spec)
    file.write_text(json.dumps(metadata))
    assert qwell.fit("corridor-v0").origin.env is None
    del metadata[space]
    file.write_text(json.dumps(metadata))
    with pytest.raises(qwell.InputError, match=f"has no {space}"):
        qwell.fit("corridor-v0")
    assert not Path("ran").exists()


def test_a_minari_data_set_keeps_its_task(minari_data_set):
    arguments = {"desc": ["SFG"], "is_slippery": False}
    minari_data_set(gymnasium.make("FrozenLake-v1", 40, **arguments), "lake-v0")
    qwell.fit("lake-v0", out="run")
    assert qwell.evaluate("run", episodes=5).lengths.tolist() == [2] * 5
    assert qwell.environment("run").spec.max_episode_steps == 40
    wrapped = gymnasium.wrappers.ClipReward(gymnasium.make("qwell/Corridor-v0"), 0, 0.5)
    minari_data_set(wrapped, "clipped-v0")
    with pytest.raises(qwell.InputError, match="No environment is named"):
        qwell.evaluate(qwell.fit("clipped-v0"))


def test_a_minari_data_set(minari_data_set):
    minari_data_set(gymnasium.make("qwell/Corridor-v0"), "corridor/random-v0")
    agent = qwell.fit("corridor/random-v0", gamma=0.9)
    assert [agent.q_values(s)[1] for s in range(5)] == pytest.approx([0.6561, 0.729, 0.81, 0.9, 1])
    assert qwell.evaluate(agent).mean == 1
    with pytest.raises(qwell.InputError, match="neither a file nor a Minari"):
        qwell.fit("corridor/other-v0")


def test_values_fitted_to_a_log_of_costs_never_drift_above_zero():
    rng = np.random.default_rng(0)

    def controller(seen):
        return rng.integers(5) if rng.random() < 0.5 else HeatPump.thermostat(seen)

    logged = qwell.evaluate(controller, "qwell/HeatPump-v0", 100, record="log.csv")
    agent = qwell.fit("log.csv", env="qwell/HeatPump-v0", target_every=2, learning_rate=0.01)
    assert max(row["value"] for row in agent.history) < 0
    assert agent.score.mean > logged.mean / 2
