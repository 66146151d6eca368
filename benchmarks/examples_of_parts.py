"""On how many seeds each example of a part shows its point, by the checks that its test makes."""

import runpy
import sys
from pathlib import Path

import qwell

ROOT = Path(__file__).resolve().parents[1]
SEEDS = range(100, 110)

if __name__ == "__main__":
    points = runpy.run_path(str(ROOT / "tests" / "test_examples.py"))["POINTS"]
    for name in sys.argv[1:] or points:
        preset, shows_point = points[name]
        example = runpy.run_path(str(ROOT / "examples" / f"{name}.py"))
        counts = []
        for algo in (example["algorithm"], preset):
            agents = (qwell.train(algo=algo, seed=seed, **example["TASK"]) for seed in SEEDS)
            counts.append(sum(bool(shows_point(agent.score)) for agent in agents))
        print(f"| {name} | {counts[0]} | {counts[1]} (`{preset}`) |", flush=True)
