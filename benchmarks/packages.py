"""Environments of published packages, by id and with no wrapper, through the command line.

pip install minigrid minatar popgym highway-env jumanji dm-tree gymnax mujoco mo-gymnasium
pip install gym-anytrading && pip install --no-deps flappy-bird-gymnasium
python benchmarks/packages.py [--seconds 60] [ID ...]
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

TASKS = {
    "MiniGrid-DoorKey-5x5-v0": "MiniGrid",
    "MinAtar/Breakout-v1": "MinAtar",
    "popgym-CountRecallEasy-v0": "POPGym",
    "highway-fast-v0": "highway-env",
    "Knapsack-v1": "Jumanji",
    "Catch-bsuite": "gymnax",
    "Hopper-v5": "Gymnasium's MuJoCo",
    "LunarLanderContinuous-v3": "Gymnasium's Box2D",
    "deep-sea-treasure-v0 --reward-weights 1 0.1": "MO-Gymnasium",
    "ALE/Freeway-v5": "ALE",
    "FlappyBird-v0": "flappy-bird-gymnasium",
    "stocks-v0": "gym-anytrading",
}


def qwell(*arguments):
    """The command's JSON, or else its last line of errors."""
    command = [sys.executable, "-m", "qwell", *map(str, arguments), "--json"]
    process = subprocess.run(command, capture_output=True, text=True)
    try:
        return json.loads(process.stdout)
    except ValueError:
        sys.exit(f"{' '.join(command[2:])} failed:\n{process.stderr[-2000:]}")


def row(task, seconds):
    with tempfile.TemporaryDirectory() as folder:
        run = Path(folder) / "run"
        checked = qwell("check", *task.split())
        trained = qwell("train", *task.split(), "--seconds", seconds, "--out", run)
        qwell("report", run)
        qwell("export", run, "--to", Path(folder) / "agent.onnx")
    findings = ", ".join(each["kind"] for each in checked["findings"]) or "none"
    scores = f"{trained['mean_return']:.4g} | {checked['random_return']:.4g}"
    return f"| {TASKS.get(task, '')} | `qwell train {task}` | {scores} | {findings} |"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", default=list(TASKS))
    parser.add_argument("--seconds", default=60)
    options = parser.parse_args()
    print("| package | command | score | random play | what `check` found |\n" + "| --- " * 5 + "|")
    for each in options.tasks:
        print(row(each, options.seconds), flush=True)
