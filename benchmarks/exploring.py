"""What memory and deep exploration add, each beside the agent that lacks it."""

import statistics

from harness import measure, print_table

SEEDS = range(5)
LONGEST = 300  # seconds
MAZE = {"algo": "ngu", "steps": 100_000, "train_every": 40.0, "batch_size": 8, "goal": "seen"}
MAZE |= {"convolutions": "none"}


def _cells(runs, key="score", digits=2):
    return ", ".join(f"{run[key]:.{digits}f}" for run in runs), round(
        max(run["seconds"] for run in runs)
    )


def _runs(task, seeds=SEEDS, **settings):
    return [measure("qwell", "hard_task", task=task, seed=seed, **settings) for seed in seeds]


def memory(reuse):
    rows = [
        [task, f"`{algo}`", *_cells(_runs(task, algo=algo, steps=steps))]
        for task, steps in (("memory_chain", 60_000), ("blind_cartpole", 200_000))
        for algo in ("r2d2", "dqn")
    ]
    print_table("Memory", ["task", "algorithm", "returns", "longest run, s"], rows)


def deep_sea(reuse, sizes=(20,)):
    rows = []
    for size in sizes:
        for algo in ("agent57", "dqn"):
            budget = {"steps": 1_200_000, "stop_at": 0.9, "env_args": {"size": size}}
            runs = _runs("deep_sea", algo=algo, limit=LONGEST - 10, **budget)
            steps = ", ".join(f"{run['steps']:,}" for run in runs)
            rows.append([size, f"`{algo}`", *_cells(runs), steps])
    print_table("Deep sea", ["size", "algorithm", "returns", "longest run, s", "steps"], rows)


def curiosity(reuse):
    rows = []
    for learnt in (True, False):
        runs = _runs("DiscoMaze", learn_embedding=learnt, **MAZE)
        mean = statistics.mean(run["curious_goal"] for run in runs)
        rows.append(
            ["learnt" if learnt else "random", *_cells(runs, "curious_goal"), f"{mean:.2f}"]
        )
    print_table("The maze", ["embedding", "cells seen", "longest run, s", "mean"], rows)
    runs = _runs("Hearth", algo="agent57", steps=60_000)
    rows = [[key, _cells(runs, key)[0]] for key in ("first_member", "last_member", "favourite")]
    print_table("The bandit on a dense reward", ["figure", "by seed"], rows)
