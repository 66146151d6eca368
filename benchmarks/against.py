"""This tree beside others, taking turns: `python benchmarks/against.py OTHER/src [...]`."""

import argparse
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

HERE = Path(__file__).resolve().parents[1] / "src"
SOLVED = ("CartPole-v1", "Acrobot-v1", "MountainCar-v0", "LunarLander-v3")
# Each prints the seconds that the second half of a run took.
RATE = """
import time, qwell
marks = []
mark = lambda progress: marks.append((time.perf_counter(), progress.step))
qwell.train({!r}, evaluate_every=0, callback=mark, **{!r})
(start, first), (end, last) = marks[len(marks) // 2], marks[-1]
print((end - start) / (last - first) * 1e6)
"""
RATES = {
    "auto, compiled": ("CartPole-v1", {"steps": 200_000}),
    "auto, Python": ("CartPole-v1", {"steps": 80_000, "twin": False}),
    "dqn, one Python env": (
        "CartPole-v1",
        {"algo": "dqn", "steps": 20_000, "twin": False, "envs": 1},
    ),
    "rainbow": ("CartPole-v1", {"algo": "rainbow", "steps": 30_000}),
    "pqn": ("CartPole-v1", {"algo": "pqn", "steps": 400_000}),
    "r2d2": ("CartPole-v1", {"algo": "r2d2", "steps": 20_000}),
    "agent57": ("CartPole-v1", {"algo": "agent57", "steps": 10_000}),
    "q-learning": ("Taxi-v4", {"algo": "q-learning", "steps": 5_000_000}),
    "counts": ("Taxi-v4", {"steps": 3_000_000}),
    "Pong": ("PongNoFrameskip-v4", {"steps": 100_000, "max_episode_steps": 300}),
}


def run(source, code):
    environment = os.environ | {"PYTHONPATH": str(source)}
    start = time.perf_counter()
    command = [sys.executable, "-c", code]
    printed = subprocess.run(command, env=environment, check=True, capture_output=True).stdout
    return float(printed) if printed else time.perf_counter() - start


def compare(name, sources, codes):
    """Medians, after one run each to fill the compilation cache."""
    for source in sources:
        run(source, codes[0])
    times = [[run(source, code) for source in sources] for code in codes]
    ours, *others = map(statistics.median, zip(*times, strict=True))
    cells = [f"{each:.3g} ({ours / each - 1:+.0%})" for each in others]
    print(f"| {name} | {ours:.3g} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("others", nargs="+", type=Path)
    parser.add_argument("--only", nargs="+", default=[*SOLVED, *RATES])
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    sources = [HERE, *arguments.others]
    for name in arguments.only:
        if name in SOLVED:
            seeds = range(arguments.seeds)
            codes = [f"import qwell; qwell.train({name!r}, seed={seed})" for seed in seeds]
            compare(f"{name}, seconds to solve", sources, codes)
        else:
            compare(f"{name}, µs a step", sources, [RATE.format(*RATES[name])] * arguments.repeats)
