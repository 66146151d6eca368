"""The speed and memory of learning from pictures, and two small games."""

import itertools
import json
import subprocess
import sys
import tempfile
import time

from harness import WORK, measure, measure_peer, print_table


def qwell_command(*words, timeout=None):
    """The command's JSON, and the seconds that its whole process took."""
    start = time.time()
    line = [sys.executable, "-m", "qwell", *map(str, words), "--json"]
    done = subprocess.run(line, stdout=subprocess.PIPE, check=True, timeout=timeout)
    result = json.loads(done.stdout)
    print(
        *words, {k: v for k, v in result.items() if k not in ("returns", "runs")}, file=sys.stderr
    )
    return result, time.time() - start


def pixel_work(reuse):
    rates = {"Stable-Baselines3": measure_peer("sb3", "atari", reuse=reuse, steps=1500)}
    for compiled, channels_last in itertools.product((False, True), repeat=2):
        name = "PyTorch" + ", torch.compile" * compiled + ", channels-last" * channels_last
        options = {"compiled": compiled, "channels_last": channels_last}
        rates[name] = measure_peer("torch", "atari", reuse=reuse, steps=1600, **options)
    ours = measure("qwell", "atari", steps=4000)["steps_per_second"]
    rows = [
        [name, f"{each['steps_per_second']:.0f}", f"{ours / each['steps_per_second']:.1f}×"]
        for name, each in rates.items()
    ]
    rows.append(["Qwell", f"{ours:.0f}", ""])
    print_table("The 2015 network on Pong", ["library", "steps/s", "Qwell's ratio"], rows)


def pixel_profile(reuse):
    times = measure("qwell", "atari_profile", steps=8000)["microseconds"]
    rows = [[part, f"{microseconds:.0f}"] for part, microseconds in times.items()]
    print_table("A step of `auto` on Pong", ["part", "µs"], rows)


def pixel_memory(reuse):
    rows = []
    for algo, game, steps in (
        ("dqn", "ALE/Pong-v5", 4000),
        ("agent57", "ALE/MontezumaRevenge-v5", 16_000),
    ):
        found = measure("qwell", "footprint", algo=algo, env=game, steps=steps)
        figures = (
            found["replay_size"],
            found["replay_bytes"] / 1e6,
            found["megabytes"],
            found["steps_per_second"],
        )
        rows.append([f"`{algo}` on {game}", *(f"{each:,.0f}" for each in figures)])
    print_table("Memory", ["run", "replay steps", "replay MB", "peak MB", "steps/s"], rows)


def pixel_checkpoint(reuse):
    WORK.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=WORK) as folder:
        jobs = ("save_full_replay", "resume_full_replay")
        runs = {job: measure("qwell", job, out=f"{folder}/run") for job in jobs}
    rows = [[job, f"{x['megabytes']:,.0f}", f"{x['seconds']:.0f}"] for job, x in runs.items()]
    print_table("A checkpoint with a million frames", ["job", "peak MB", "seconds"], rows)


def small_games(reuse):
    rows = []
    for name, flags in (
        ("examples/minatar_breakout.py:breakout", ("--algo", "dqn", "--steps", 1_500_000)),
        ("examples/flappy_bird.py:flappy_bird", ("--goal", "score")),
    ):
        with tempfile.TemporaryDirectory() as run:
            result, seconds = qwell_command("train", name, "--out", run, *flags)
            fresh = qwell_command(
                "eval", run, "--env", name, "--seed", 10_000, *flags * ("--goal" in flags)
            )[0]
        rows.append(
            [
                name,
                round(seconds),
                f"{result['steps']:,}",
                f"{fresh.get('mean_goal') or fresh['mean_return']:.1f}",
            ]
        )
    print_table("Small games", ["task", "seconds", "steps", "100 fresh episodes"], rows)
