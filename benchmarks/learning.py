"""How well the presets and `auto` learn."""

import statistics

from harness import measure, print_table
from speed import solving

DEEP_PRESETS = ("dqn-2013", "dqn", "double-dqn", "dueling-dqn", "per-dqn", "noisy-dqn", "c51")
DEEP_PRESETS += ("qr-dqn", "rainbow", "pqn")
CLASSIC = ("CartPole-v1", "Acrobot-v1", "MountainCar-v0", "LunarLander-v3")
OWN = ("Stock", "Battery", "Knapsack", "Machine", "TwoRooms", "GridKeyMaze", "Offers", "KeyMaze")

WITHOUT = {
    "nothing": {},
    "double": {"double": False},
    "dueling": {"dueling": False},
    "layer_norm": {"layer_norm": False},
    "n_step": {"n_step": 1},
    "cut_traces": {"cut_traces": False},
    "hold_actions": {"hold_actions": False},
    "average_over": {"average_over": 0},
    "(with prioritized)": {"prioritized": True},
    "(with munchausen)": {"munchausen": True},
    "(with quantiles)": {"distribution": "quantile", "atoms": 16},
}


def _spread(values, digits=0):
    low, mean, high = min(values), statistics.mean(values), max(values)
    return f"{mean:.{digits}f} ({low:.{digits}f} to {high:.{digits}f})"


def presets(reuse, algos=DEEP_PRESETS):
    def cell(algo, task):
        steps = 500_000 if algo == "pqn" else 200_000
        seeds = list(range(5))
        runs = measure("qwell", "scores", task=task, seeds=seeds, algo=algo, steps=steps)
        mark = f", **{runs['diverged']} diverged**" if runs["diverged"] else ""
        return _spread(runs["means"]) + mark

    rows = [[f"`{algo}`", *(cell(algo, task) for task in CLASSIC)] for algo in algos]
    print_table("Every deep preset", ["preset", *CLASSIC], rows)


def own(reuse):
    rows = []
    for name in OWN:
        result = measure("qwell", "own_task", name=name, seeds=[0, 1, 2])
        seconds, shares = zip(*result["runs"], strict=True)
        percents = ", ".join(f"{share:.1%}" for share in shares)
        rows.append(
            [name, result["learner"], percents, f"{result['ceiling']:.1%}", f"{max(seconds):.0f}"]
        )
    header = ["task", "learner", "from random to optimal", "the best at γ 0.99", "slowest, s"]
    print_table("Defaults on small simulators", header, rows)


def ablation(reuse):
    """Short runs, so that speed of learning shows. It needs `pip install minigrid`."""
    rows, seeds = [], [0, 1, 2]
    names, grid = ("Stock", "Knapsack", "Machine", "TwoRooms"), "MiniGrid-Empty-Random-6x6-v0"
    for part, settings in WITHOUT.items():
        settings = settings | {"seeds": seeds, "evaluate_every": 0}
        runs = [
            measure("qwell", "own_task", name=name, steps=50_000, **settings)["runs"]
            for name in names
        ]
        cells = [f"{statistics.mean(share for _, share in each):.1%}" for each in runs]
        means = measure("qwell", "scores", task=f"{grid}:minigrid", steps=10_000, **settings)[
            "means"
        ]
        seconds = sum(min(seconds for seconds, _ in each) for each in runs)
        rows.append([part, *cells, f"{statistics.mean(means):.2f}", f"{seconds:.1f}"])
    print_table("`auto` without each part", ["without", *names, "MiniGrid", "seconds"], rows)


def tables(reuse):
    rows = []
    for label, settings in (
        ("tile-coded `sarsa`", {"algo": "sarsa", "features": "tiles"}),
        ("`q-learning` on a 19 × 15 grid", {"algo": "q-learning", "grid_step": [0.1, 0.01]}),
        ("`dqn`", {"algo": "dqn"}),
    ):
        _, runs = solving("MountainCar-v0", range(5), **settings)
        seconds, steps = (
            statistics.median(run[key] for run in runs) for key in ("seconds", "steps")
        )
        rows.append(
            [label, _spread([run["mean"] for run in runs]), f"{steps:,.0f}", f"{seconds:.1f}"]
        )
    print_table("MountainCar three ways", ["method", "score", "median steps", "median s"], rows)
