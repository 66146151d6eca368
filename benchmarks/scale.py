"""Many seeds, Ray actors, and tuning."""

import tempfile

from harness import measure, measure_peer, print_table
from pixels import qwell_command

SEEDS = 16


def seeds(reuse):
    theirs = measure_peer("rejax", "many_seeds", reuse=reuse, seeds=SEEDS, steps=16_384)
    ours = measure("qwell", "many_seeds", seeds=SEEDS, steps=500_000)
    rates = (SEEDS * 500_000 / ours["seconds"], theirs["steps_per_second"])
    rows = [
        [*(f"{rate:,.0f}" for rate in rates), f"{rates[0] / rates[1]:.1f}×", f"{ours['cores']:.2f}"]
    ]
    print_table("16 seeds, steps a second in all", ["Qwell", "Rejax", "ratio", "cores busy"], rows)
    rates = (measure("qwell", "compiled_loop", vectorised=each) for each in (False, True))
    rows = [[f"{each['steps_per_second']:,.0f}" for each in rates]]
    print_table("The compiled loop in one process", ["one seed", "8 under vmap"], rows)


def many_seeds(reuse):
    """For a machine with an accelerator: would `vmap` there beat a process for each core?"""
    rows = []
    for count, steps in ((1, 500_000), (64, 200_000), (1024, 10_000)):
        whole = count * steps / measure("qwell", "many_seeds", seeds=count, steps=steps)["seconds"]
        loop = measure("qwell", "compiled_loop", vectorised=True, seeds=count)["steps_per_second"]
        rows.append([f"{each:,.0f}" for each in (count, steps, whole, loop)])
    print_table("Steps a second in all", ["seeds", "steps each", "`--seeds`", "`vmap`"], rows)


def feeding(reuse):
    rows = []
    for env, algo, rollouts in (
        ("CartPole-v1", "auto", 200),
        ("CartPole-v1", "r2d2", 40),
        ("ALE/Pong-v5", "auto", 5),
    ):
        found = measure("qwell", "feeding", env=env, algo=algo, rollouts=rollouts)
        keys = ("step_bytes", "rollout", "weight_bytes", "steps_per_second")
        rows.append([f"`{algo}` on {env}", *(f"{found[key]:,.0f}" for key in keys)])
    header = [
        "run",
        "bytes up, a step",
        "steps in a rollout",
        "bytes down, a rollout",
        "learner's steps/s",
    ]
    print_table("Feeding a learner", header, rows)


def actors(reuse):
    one, eight = (measure("qwell", "waiting", actors=count, steps=800 * count) for count in (1, 8))
    rates = [each["steps_per_second"] for each in (one, eight)]
    rows = [[*(f"{rate:.0f}" for rate in rates), f"{rates[1] / rates[0]:.1f}×"]]
    print_table("A simulator that waits 10 ms, steps a second", ["1 actor", "8", "ratio"], rows)
    rows = []
    for seed in range(3):
        ours = measure("qwell", "actors_solve", seed=seed, clocked=True)
        theirs = measure_peer("rllib", "solve", reuse=reuse, seed=seed, limit=90, clocked=True)
        rows += [
            [name, seed, f"{run['steps_per_second']:,.0f}", f"{run['seconds']:.0f}", run["solved"]]
            for name, run in (("Qwell", ours), ("RLlib", theirs))
        ]
    print_table(
        "CartPole with two actors", ["library", "seed", "steps/s", "seconds", "solved"], rows
    )


def tuning(reuse):
    with tempfile.TemporaryDirectory() as out:
        flags = ("--algo", "dqn", "--steps", 60_000, "--out", out)
        result, seconds = qwell_command("tune", "MountainCar-v0", *flags)
    rows = [
        [each["name"], *(f"{x:.1f}" for x in each["final"].values())]
        for each in result["confirmation"]["variants"]
    ]
    print_table(f"Tuning, in {seconds:.0f} s", ["settings", "return", "low", "high"], rows)
