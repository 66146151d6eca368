import json
from pathlib import Path


def test_train_writes_a_run_folder_that_eval_scores(cli):
    trained = cli("train CartPole-v1 --no-report --json")
    assert trained.err == ""
    assert (trained.json["twin"], trained.json["findings"]) == (True, [])
    folder = Path(trained.json["run"])
    assert folder.parent == Path("runs")
    rows = [json.loads(line) for line in (folder / "metrics.jsonl").read_text().splitlines()]
    assert (rows[-1]["step"], rows[-1]["loss"] > 0) == (trained.json["steps"], True)
    for name in (folder, folder / "agent.safetensors"):
        scored = cli("eval --episodes 7 --json", name).json
        assert (scored["episodes"], scored["mean_return"] >= 475) == (7, True)


def test_the_summary_gives_the_score_the_twin_and_what_to_run_next(cli):
    first, second = (cli("train CartPole-v1 --steps 2000 --no-report").out for _ in range(2))
    for part in ("95% interval", "compiled twin", "qwell eval runs/CartPole-v1-1"):
        assert part in first
    assert "runs/CartPole-v1-2" in second


def test_flags_override_a_config_file(cli):
    Path("my.toml").write_text('algo = "dqn"\nsteps = 1000\ngamma = 0.5\nbatch-size = 8\n')
    assert (
        cli(
            "train CartPole-v1 --config my.toml --steps 2000 --no-twin --no-report --out r --json"
        ).json["steps"]
        == 2000
    )
    for line in ("gamma = 0.5", "batch_size = 8", "twin = false"):
        assert line in Path("r/config.toml").read_text()


def test_an_existing_folder_is_never_overwritten(cli):
    Path("run").mkdir()
    Path("run/notes.txt").write_text("mine")
    assert cli("train CartPole-v1 --out run").status == 2
    assert [path.name for path in Path("run").iterdir()] == ["notes.txt"]


def test_solve_gives_values_and_a_policy_that_agree(cli):
    solved = cli("solve FrozenLake-v1 --gamma 0.9 --json").json
    assert (solved["states"], solved["actions"], solved["gamma"]) == (16, 4, 0.9)
    rows = zip(solved["q_values"], solved["policy"], strict=True)
    assert [row[action] for row, action in rows] == solved["values"]
