"""Time to solve, and steps a second, beside the peers."""

import math
import statistics
import subprocess
import sys
import tempfile
import time

import gymnasium
from harness import WORK, measure, measure_peer, print_table

SB3_PPO = ("SB3 PPO", "sb3", {"library": "stable_baselines3", "algo": "ppo"})
SBX_PPO = ("SBX PPO", "sb3", {"library": "sbx", "algo": "ppo"})
SBX_DQN = ("SBX DQN", "sb3", {"library": "sbx", "algo": "dqn"})
REJAX_PQN = ("Rejax PQN", "rejax", {})
CONTENDERS = {
    "CartPole-v1": (SB3_PPO, REJAX_PQN),
    "Acrobot-v1": (SB3_PPO, REJAX_PQN),
    "MountainCar-v0": (SBX_PPO, SBX_DQN),
    "LunarLander-v3": (SBX_DQN,),
}
QUICK_PEER_TASKS = ("CartPole-v1", "Acrobot-v1")


def fastest_peer(task, reuse):
    """By median seconds. An unsolved run counts the time that it took, which favours the peer."""
    medians = {}
    for name, library, settings in CONTENDERS[task]:
        seeds = range(9 if task in QUICK_PEER_TASKS and library == "sb3" else 3)
        options = {"task": task, "limit": 400, "clocked": True, "reuse": reuse, **settings}
        runs = [measure_peer(library, "solve", seed=seed, **options) for seed in seeds]
        label = f"{name}, {sum(run['solved'] for run in runs)}/{len(runs)} solved"
        medians[label] = statistics.median(run["seconds"] for run in runs)
    return min(medians.items(), key=lambda each: each[1])


def solving(task, seeds, **settings):
    """The first run's seconds with an empty cache, and then a warm run for each seed."""
    saved = str(WORK / "agent.safetensors")
    with tempfile.TemporaryDirectory() as cache:
        options = {"environment": {"XDG_CACHE_HOME": cache}, "task": task}
        first = measure("qwell", "solve", seed=0, save=saved, **options, **settings)
        runs = []
        for seed in seeds:
            run = measure("qwell", "solve", seed=seed, save=saved, **options, **settings)
            runs.append(
                run | {"mean": measure("qwell", "score", saved=saved, seed=seed, **options)["mean"]}
            )
    return first, runs


def solve(reuse):
    rows, ratios = [], []
    for task in CONTENDERS:
        peer, peer_seconds = fastest_peer(task, reuse)
        for twin in (True, False) if task != "LunarLander-v3" else (True,):
            first, runs = solving(task, range(10), **({} if twin else {"twin": False}))
            seconds = statistics.median(run["seconds"] for run in runs)
            solved = sum(run["mean"] >= gymnasium.spec(task).reward_threshold for run in runs)
            ratios += [peer_seconds / seconds] * twin
            rows.append(
                [
                    task + ("" if twin else ", twin off"),
                    f"{seconds:.2f}",
                    f"{max(run['seconds'] for run in runs):.1f}",
                    f"{first['seconds']:.1f}",
                    f"{solved}/{len(runs)}",
                    f"{min(run['mean'] for run in runs):.1f}",
                    f"{max(run['megabytes'] for run in (first, *runs)):.0f}",
                    f"{peer_seconds:.1f} ({peer})",
                    f"{peer_seconds / seconds:.1f}×",
                ]
            )
    header = ["task", "median s", "slowest", "first run", "solved", "worst score", "peak MB"]
    print_table("Time to solve", [*header, "fastest peer, s", "ratio"], rows)
    print(f"\nGeometric mean with defaults: {math.prod(ratios) ** (1 / len(ratios)):.1f}×")


def _beside(work, peer, ours, theirs):
    ours, theirs = ours["steps_per_second"], theirs["steps_per_second"]
    return [work, f"{ours:,.0f}", f"{theirs:,.0f} ({peer})", f"{ours / theirs:.1f}×"]


def throughput(reuse):
    rows = []
    for algo, compiled, peer, library, steps in (
        ("dqn", True, "Rejax", "rejax", 65_536),
        ("dqn", False, "Stable-Baselines3", "sb3", 20_000),
        ("qr-dqn", False, "sb3-contrib", "sb3", 10_000),
        ("rainbow", False, "Tianshou", "tianshou", 4000),
        ("pqn", True, "Rejax", "rejax", 524_288),
    ):
        theirs = measure_peer(library, "throughput", reuse=reuse, algo=algo, steps=steps)
        ours = measure("qwell", "throughput", algo=algo, steps=4 * steps, compiled=compiled)
        work = f"`{algo}`, " + ("compiled" if compiled else "one Python environment")
        rows.append(_beside(work, peer, ours, theirs))
    tiles = {"algo": "sarsa", "features": "tiles"}
    for work, env, settings, peer, library, steps in (
        ("`q-learning`, Taxi", "Taxi-v4", {"algo": "q-learning"}, "a NumPy loop", "numpy", 100_000),
        (
            "`q-learning`, a Python class",
            "Grid",
            {"algo": "q-learning"},
            "a NumPy loop",
            "numpy",
            100_000,
        ),
        (
            "tile-coded `sarsa`, MountainCar",
            "MountainCar-v0",
            tiles,
            "MushroomRL",
            "mushroom",
            10_000,
        ),
        (
            "the same, twin off",
            "MountainCar-v0",
            tiles | {"twin": False},
            "MushroomRL",
            "mushroom",
            10_000,
        ),
    ):
        theirs = measure_peer(library, "table_throughput", reuse=reuse, env=env, steps=steps)
        ours = measure("qwell", "table_throughput", env=env, steps=10 * steps, **settings)
        rows.append(_beside(work, peer, ours, theirs))
    print_table("Steps a second on the same work", ["work", "Qwell", "peer", "ratio"], rows)


def scaling(reuse):
    def rate(job, **arguments):
        return measure("qwell", job, **arguments)["steps_per_second"]

    def simulated(steps, workers=0, **env_args):
        return rate(
            "simulator_throughput", steps=steps, workers=workers, env_args=env_args, envs=20
        )

    start = time.perf_counter()
    for _ in range(5):
        subprocess.run(
            [sys.executable, "-m", "qwell", "--help"], stdout=subprocess.DEVNULL, check=True
        )
    rows = [["`qwell --help`", f"{(time.perf_counter() - start) / 5:.2f} s"]]
    rows.append(["`act` on one observation", f"{1e6 / rate('acting', calls=20_000):.0f} µs"])
    small, large = (1e9 / rate("sampling", size=size) for size in (10**5, 10**6))
    costs = f"{small:.0f} ns; {large:.0f} ns ({large / small:.2f}×)"
    rows.append(["a prioritized sample and its update, from 100,000; from a million", costs])
    one, two = (simulated(1500, workers, burn=0.002) for workers in (1, 2))
    rates = f"{one:.0f}; {two:.0f} steps/s ({two / one:.2f}×)"
    rows.append(["a simulator that burns 2 ms a step, with one worker; with two", rates])
    base, weights = simulated(30_000), 4 * 64 + 64 * 64 + 64 * 3
    for name, count, more in (("values", 500, 496 * 64), ("actions", 500, 498 * 64)):
        slower, larger = base / simulated(20_000, **{name: count}), 1 + more / weights
        rows.append([f"{count} {name}", f"{slower:.1f}× the time, for {larger:.1f}× the weights"])
    solved = measure("qwell", "exact_solution", side=1000)
    cost = f"{solved['seconds']:.0f} s, {solved['megabytes']:,.0f} MB"
    rows.append(["`solve` on a million states, 12 million transitions", cost])
    print_table("Scaling", ["what", "figure"], rows)
