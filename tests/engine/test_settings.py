import subprocess
import sys
import tomllib
from pathlib import Path

from training.helpers import same_runs

import qwell


def test_a_run_never_gets_code_imported_without_the_users_say(cli):
    Path("theirs.py").write_text(
        "from probes import Fork\nimport equinox as eqx\nopen('imported', 'w').close()\n"
        "net = lambda i, o, key: eqx.nn.Linear(i, o, key=key)\n"
    )
    lines = [
        "train theirs.py:Fork --steps 200 --max-episode-steps 4 --out env",
        "train CartPole-v1 --algo dqn --network theirs.py:net --steps 200 --out net",
    ]
    # In another process, since this one would not import the file a second time.
    program = f"from qwell.cli.main import main\nfor line in {lines}: main(line.split())"
    subprocess.run([sys.executable, "-c", program], check=True, capture_output=True)
    Path("imported").unlink()
    for run, flag in (("env", "--env"), ("net", "--network")):
        for line in (f"eval {run}", f"resume {run}", f"train --config {run}/config.toml"):
            ran = cli(line)
            assert (ran.status, flag in ran.err) == (2, True), ran.err
    assert not Path("imported").exists()
    assert cli("eval env --env theirs.py:Fork --json").json["mean_length"] <= 4
    assert cli("resume net --network theirs.py:net --steps 400 --json").json["steps"] == 400


def test_the_config_file_repeats_the_run(cli):
    cli(
        "train FrozenLake-v1 --algo dqn --steps 3000 --hidden 8,8 "
        "--env-args is_slippery=false desc=null --out run"
    )
    assert tomllib.loads(Path("run/config.toml").read_text())["hidden"] == [8, 8]
    cli("train --config run/config.toml --out again")
    same_runs("run", "again")
    assert qwell.load("again").origin.env_args == {"is_slippery": False, "desc": None}
