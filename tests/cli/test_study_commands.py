from pathlib import Path

import pytest

import qwell

pytestmark = pytest.mark.usefixtures("one_core")

CORRIDOR = "qwell/Corridor-v0"


def test_ablating_dqn_runs_the_four_cells(tmp_path, cli):
    found = cli(f"ablate {CORRIDOR} --seeds 1 --steps 1000 --json --out", tmp_path).json
    names = [each["name"] for each in found["variants"]]
    assert names == ["dqn", "no replay", "no target network", "neither"]
    assert not found["enough_seeds"]
    settings = (tmp_path / "neither/seed-0/config.toml").read_text()
    assert "replay = false" in settings
    assert "target_network = false" in settings


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("dqn dqn", "two different"),
        ("dqn rainbo", "Did you mean rainbow"),
        ("dqn sarsa --hidden 8", "does not apply to sarsa"),
        ("dqn sarsa --seeds 0", "seeds='0'"),
        ("dqn sarsa --episodes 5", "same steps"),
    ],
)
def test_a_bad_study_is_refused_before_it_starts(words, message, tmp_path, cli):
    out = tmp_path / "study"
    ran = cli(f"compare {CORRIDOR} --algos {words} --out", out)
    assert ran.status == 2
    assert message in ran.err
    assert not out.exists()


def test_tune_writes_a_config_and_goes_on_from_its_folder(cli):
    Path("own.py").write_text("from probes import Fork as Own\n")
    line = "tune own.py:Own --max-episode-steps 4 --algo q-learning --steps 200"
    line += " --seeds 2 --out tuned --json"
    first = cli(line, "--trials", 3, "--confirm-seeds", 2).json
    again = cli(line, "--trials", 5, "--confirm-seeds", 2).json
    assert (sum(first["trials"].values()), sum(again["trials"].values())) == (3, 5)
    assert (again["confirmed"], again["confirmation"]["seeds"]) == (False, [10**6, 10**6 + 1])
    agent = qwell.train("own.py:Own", config=again["config"], progress=False)
    assert agent.config.learning_rate == again["settings"]["learning_rate"]
    assert "steps=200" in cli(line.replace("200", "400")).err
