"""Runs killed at random moments, and what checkpoints cost."""

import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from harness import print_table

KILLS = 100
STEPS = 400_000


def command(*words):
    return [sys.executable, "-m", "qwell", *map(str, words)]


def killings(folder):
    """A checkpoint every 2,000 steps keeps a run saving for much of its time."""
    import qwell

    whole = qwell.train("CartPole-v1", steps=STEPS).parameters["weights"]
    chance, kills, in_a_save, finished = random.Random(0), 0, 0, []
    while kills < KILLS:
        run = folder / str(len(finished))
        words = ("train", "CartPole-v1", "--steps", STEPS, "--checkpoint-every", 2000, "--out", run)
        metrics = run / "metrics.jsonl"
        while True:
            launched = time.time()
            process = subprocess.Popen(command(*words), stdout=subprocess.DEVNULL)
            # From when it begins to write: killing an interpreter that is starting proves little.
            while process.poll() is None and not (
                metrics.exists() and metrics.stat().st_mtime > launched
            ):
                time.sleep(0.002)
            try:
                status = process.wait(chance.uniform(0, 0.9) if kills < KILLS else None)
                break
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()
            kills, words = kills + 1, ("resume", run)
            in_a_save += any(
                path.stat().st_mtime > launched for path in run.rglob(".*") if path.name != ".lock"
            )
        finished.append(
            status == 0 and bool((qwell.load(run).parameters["weights"] == whole).all())
        )
    return (
        f"{in_a_save} fell during a save; {sum(finished)} of {len(finished)} runs ended bit for bit"
    )


def checkpoint_share(folder, task):
    import qwell
    from qwell.engine import callbacks

    spent, save = [], callbacks.save_checkpoint

    def timed(*arguments):
        start = time.perf_counter()
        save(*arguments)
        spent.append(time.perf_counter() - start)

    callbacks.save_checkpoint, start = timed, time.perf_counter()
    qwell.train(task, out=folder / task)
    callbacks.save_checkpoint, seconds = save, time.perf_counter() - start
    return f"{1000 * sum(spent):.0f} ms of {seconds:.1f} s ({sum(spent) / seconds:.1%})"


def survival(reuse):
    with tempfile.TemporaryDirectory() as name:
        rows = [
            [f"checkpoints in a default run of {task}", checkpoint_share(Path(name), task)]
            for task in ("CartPole-v1", "LunarLander-v3")
        ]
        rows.append([f"{KILLS} SIGKILLs", killings(Path(name))])
    print_table("Survival", ["what", "figure"], rows)
