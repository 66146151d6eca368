"""The time and size of a ten-million-step run's report, and what a report adds to training."""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path


def seconds(*words: object) -> float:
    start = time.perf_counter()
    subprocess.run(
        [sys.executable, "-m", "qwell", *map(str, words)], check=True, capture_output=True
    )
    return time.perf_counter() - start


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        run = Path(folder) / "long"
        # Rare updates keep it quick, and leave the log as long as any network's.
        sizes = ("--steps", 10_000_000, "--train-every", 100, "--batch-size", 32)
        seconds("train", "MountainCar-v0", "--algo", "dqn", *sizes, "--out", run)
        rows = (run / "metrics.jsonl").read_text().count("\n")
        taken, size = seconds("report", run), (run / "report.html").stat().st_size
        print(f"10,000,000 steps, {rows:,} rows: {taken:.1f} s, {size / 1e6:.2f} MB")
        for flags in ([], ["--no-report"]):
            outs = (Path(folder) / f"{len(flags)}-{repeat}" for repeat in range(5))
            times = [seconds("train", "CartPole-v1", *flags, "--out", out) for out in outs]
            print("qwell train CartPole-v1", *flags, f"{statistics.median(times):.2f} s")
