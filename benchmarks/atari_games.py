"""Atari games with defaults, as whole commands, beside the release of commit 86fdff9."""

import json
import math
import os
import shutil
import signal
import statistics
import subprocess
import sys
from pathlib import Path

from harness import WORK, print_table
from pixels import qwell_command

# The Atari 100k benchmark's reference scores: of random play, of a human, and of data-efficient
# Rainbow after 100,000 steps without sticky actions.
PUBLISHED = {
    "Breakout": (1.7, 30.5, 1.9),
    "Qbert": (163.9, 13_455.0, 1152.9),
    "PrivateEye": (24.9, 69_571.3, 97.8),
    "RoadRunner": (11.5, 7845.0, 9600.0),
    "Seaquest": (68.4, 42_054.7, 354.1),
    "Gopher": (257.6, 2412.5, 349.5),
    "MsPacman": (307.3, 6951.6, 1204.1),
    "BattleZone": (2360.0, 37_187.5, 10_124.6),
    "Pong": (-20.7, 14.6, -19.3),
    "Boxing": (0.1, 12.1, 0.2),
}
# The first eight were drawn at random from the Atari 100k benchmark, before any tuning.
UNTUNED = ("Breakout", "Qbert", "PrivateEye", "RoadRunner")
EARLIER = "86fdff9"
SECONDS, SEED, FRESH_GAMES = 600, 101, 10
PONG_SEEDS = range(113, 123)  # none was used in tuning
PONG_PATIENCE = 720  # seconds on one core, after which a run counts as a failure


def _new_folder(name):
    shutil.rmtree(run := WORK / "games" / name, ignore_errors=True)
    return run


def _fresh_mean(run, games, seed):
    return qwell_command("eval", run, "--episodes", games, "--seed", 10_000 + seed)[0][
        "mean_return"
    ]


def _last_step(run):
    return json.loads((run / "metrics.jsonl").read_text().splitlines()[-1])["step"]


def _earlier_source():
    folder = WORK / EARLIER
    if not folder.exists():
        WORK.mkdir(exist_ok=True)
        archive = WORK / f"{EARLIER}.zip"
        command = ["git", "archive", "--output", archive, EARLIER, "src"]
        subprocess.run(command, cwd=Path(__file__).parents[1], check=True)
        shutil.unpack_archive(archive, folder)
    return folder / "src"


def play_current(game):
    """The steps that it took, and the score."""
    run = _new_folder(game)
    flags = ("--seconds", SECONDS, "--seed", SEED, "--out", run)
    result, _ = qwell_command("train", f"ALE/{game}-v5", *flags)
    return result["steps"], _fresh_mean(run, FRESH_GAMES, SEED)


def play_earlier(game):
    """That release has no `--seconds`. It trains for the whole time, and saves when interrupted."""
    run = _new_folder(f"{game}-{EARLIER}")
    words = ["train", f"ALE/{game}-v5", "--seed", str(SEED), "--out", run]
    variables = os.environ | {"PYTHONPATH": str(_earlier_source())}
    with subprocess.Popen([sys.executable, "-m", "qwell", *words], env=variables) as process:
        try:
            process.wait(SECONDS)
        except subprocess.TimeoutExpired:
            process.send_signal(signal.SIGINT)
    return _last_step(run), _fresh_mean(run, FRESH_GAMES, SEED)


def human_share(game, score):
    random, human, _ = PUBLISHED[game]
    return (score - random) / (human - random)


def games(reuse):
    rows, shares = [], {}
    for game, published in PUBLISHED.items():
        runs = play_current(game), play_earlier(game)
        shares[game] = [human_share(game, score) for _, score in runs]
        cells = [
            f"{score:,.1f} ({share:.2f}) after {steps:,}"
            for (steps, score), share in zip(runs, shares[game], strict=True)
        ]
        rows.append([game, *cells, *published])
    header = ["game", "Qwell", EARLIER, "random", "human", "data-efficient Rainbow"]
    print_table(f"Sticky actions, {SECONDS} seconds", header, rows)
    now, before = map(statistics.median, zip(*(shares[game] for game in UNTUNED), strict=True))
    print(f"\nThe untuned games' median: {now:.2f}, against {before:.2f}")


def play_to(game, goal, seed):
    """A row: one `qwell train`, report included, and its score on fresh games."""
    run = _new_folder(f"{game.replace('/', '-')}-{seed}")
    words = ("train", game, "--seed", seed, "--out", run, "--stop-at", goal)
    try:
        result, seconds = qwell_command(*words, timeout=PONG_PATIENCE / os.process_cpu_count())
    except subprocess.TimeoutExpired:
        return [game, seed, math.inf, f"{_last_step(run):,}", "given up", ""]
    fresh = f"{result['mean_return']:.1f}"
    return [game, seed, round(seconds), f"{result['steps']:,}", result["stopped"], fresh]


def pong(reuse):
    rows = [play_to("PongNoFrameskip-v4", 19, seed) for seed in PONG_SEEDS]
    median = statistics.median(row[2] for row in rows)
    rows.append(play_to("ALE/Pong-v5", 18, PONG_SEEDS[0]))
    print_table("Pong", ["game", "seed", "seconds", "steps", "stopped by", "fresh games"], rows)
    print(f"\nMedian without sticky actions: {median} s")
