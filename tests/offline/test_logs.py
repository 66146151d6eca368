"""Transitions from a table or from a Minari data set."""

import json
import warnings
from pathlib import Path

import gymnasium
import numpy as np
import pytest

import qwell
from offline.sample_log import CLEAN, steps_of


def test_the_next_observation_is_the_following_row():
    steps = steps_of(CLEAN)
    assert steps.observation == [[0.5, 1], [1.5, 2], [2.5, 3], [3.5, 4]]
    assert [steps.next_observation[i] for i in (0, 2, 3)] == [[1.5, 2], [3.5, 4], [4.5, 5]]
    assert (steps.action, steps.reward) == ([0, 1, 1, 0], [1.25, -2, 0, 3])
    assert (steps.discount, steps.is_last) == ([1, 0, 1, 1], [False, True, False, True])
    assert steps_of(CLEAN.replace("5,,,", "5,1,99,0")) == steps


def test_next_obs_columns_are_used_where_present_and_matched_by_name():
    text = "episode,obs_a,obs_b,next_obs_b,next_obs_a,action,reward,terminated\n7,1,2,4,3,0,1,0\n"
    steps = steps_of(text)
    assert (steps.next_observation, steps.discount, steps.is_last) == ([[3, 4]], [1], [True])


def test_flags_map_other_column_names():
    text = CLEAN.replace("obs_a,obs_b", "Room Temp,hour").replace("reward", "profit")
    assert steps_of(text, {"obs": "Room Temp,hour", "reward": "Profit"}) == steps_of(CLEAN)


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
