"""How far a library's defaults get on the tasks in `suite`: 0 is naive play, 1 is the reference.

    pip install bsuite minigrid popgym
    python benchmarks/shares.py --half tuned --to qwell.jsonl
    python benchmarks/shares.py --half tuned --library ppo --like qwell.jsonl --to ppo.jsonl
    python benchmarks/shares.py --table qwell.jsonl ppo.jsonl
    python benchmarks/shares.py --references

Each run is a new process. Runs that the results file already holds are skipped.
"""

import argparse
import ast
import json
import os
import queue
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path
from statistics import fmean

import harness
from suite import HALVES, TASKS
from suite.common import Following, measure_floor, play

TASK_PACKAGES = ["bsuite", "minigrid", "popgym"]


def read(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def mean_of(key, runs, name):
    """The mean over a task's seeds, or None where it was not run."""
    values = [run[key] for run in runs if run["task"] == name]
    return fmean(values) if values else None


def python_for(library):
    if library == "qwell":
        return sys.executable
    python = harness.python_for("sb3")
    subprocess.run([python, "-m", "pip", "install", "--quiet", *TASK_PACKAGES], check=True)
    return python


def identity(run):
    return run["library"], run["task"], run["seed"], json.dumps(run["settings"], sort_keys=True)


def jobs_to_do(tasks, options):
    done = {identity(run) for run in read(options.to)} if options.to.exists() else set()
    for task in tasks:
        budget = options.seconds
        if options.like:
            budget = mean_of("seconds", read(options.like), task.name)
        if budget is None:
            print(f"{task.name} is skipped: it is not in {options.like}", file=sys.stderr)
            continue
        for seed in options.seeds:
            job = {
                "library": options.library,
                "task": task.name,
                "seed": seed,
                "budget": budget,
                "settings": dict(options.set),
            }
            if identity(job) not in done:
                yield job


def work(job, python, source):
    """The job with its result, or None if its process failed."""
    variables = {k: v for k, v in os.environ.items() if not k.startswith("OPENBLAS_")}
    variables["PYTHONPATH"] = os.pathsep.join(map(str, (source.resolve(), harness.HERE)))
    command = [python, "-m", "suite.worker", repr(job)]
    process = subprocess.run(command, capture_output=True, text=True, env=variables)
    if process.returncode:
        print(f"{job['task']} failed on seed {job['seed']}:\n{process.stderr}", file=sys.stderr)
        return None
    return job | json.loads(process.stdout.splitlines()[-1])


def pool_of(size):
    """Where runs go side by side, each thread takes a core, and its processes inherit that."""
    if size == 1:
        return ThreadPoolExecutor(1)
    cores = queue.SimpleQueue()
    for core in sorted(os.sched_getaffinity(0)):
        cores.put(core)
    size = min(size, cores.qsize())
    return ThreadPoolExecutor(size, initializer=lambda: os.sched_setaffinity(0, {cores.get()}))


def summary(run):
    kinds = [finding["kind"] for finding in run.get("findings", ())]
    return (
        f"{run['task']:<16} seed {run['seed']}  share {run['share']:5.2f}  {run['seconds']:5.1f} s"
        f"  {run['steps']:>10,} steps  {kinds}  {run.get('attempts') or ''}"
    )


def run_all(tasks, options):
    """Whether every run ended well."""
    jobs = list(jobs_to_do(tasks, options))
    python = options.python or python_for(options.library)
    finished = 0
    pool = pool_of(options.jobs)
    try:
        futures = [pool.submit(work, job, python, options.source) for job in jobs]
        for future in as_completed(futures):
            if run := future.result():
                with options.to.open("a") as file:
                    print(json.dumps(run), file=file)
                print(summary(run), flush=True)
                finished += 1
    finally:
        pool.shutdown(cancel_futures=True)  # so that an interrupt does not start the next run
    return finished == len(jobs)


def figure(value, digits=2):
    return "" if value is None else f"{value:.{digits}f}"


def print_shares(tasks, paths):
    first, *others = map(read, paths)
    seeds = sorted({run["seed"] for run in first})
    columns = [("share", [run for run in first if run["seed"] == seed]) for seed in seeds]
    columns += [("share", first), ("seconds", first)]
    columns += [("share", runs) for runs in others]
    tasks = [task for task in tasks if any(run["task"] == task.name for run in first)]
    rows = [[task.name, task.kind] for task in tasks] + [["mean", ""]]
    for key, runs in columns:
        values = [mean_of(key, runs, task.name) for task in tasks]
        # A mean over only some of the tasks would not compare with its neighbours.
        values.append(fmean(values) if values and None not in values else None)
        for row, value in zip(rows, values, strict=True):
            row.append(figure(value, 0 if key == "seconds" else 2))
    header = ["task", "kind", *(f"seed {seed}" for seed in seeds), "mean", "seconds"]
    harness.print_table(paths[0].stem, header + [path.stem for path in paths[1:]], rows)


def reference_row(task):
    """The floor and the reference as measured now, beside the stored ones."""
    row = [task.name, f"{measure_floor(task):.5g}", task.floor]
    if isinstance(task.basis, str):
        return [*row, task.basis, task.reference, ""]
    returns = play(task.factory(), Following(task.basis), task.episodes)
    error = returns.std() / len(returns) ** 0.5 / (task.reference - task.floor)
    return [*row, f"{returns.mean():.5g}", task.reference, figure(error, 3)]


def setting(text):
    key, _, value = text.partition("=")
    try:
        return key, ast.literal_eval(value)
    except ValueError, SyntaxError:
        return key, value  # the shell has taken the quotes from a word


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--half", choices=HALVES, help="all, unless given")
    add("--only", nargs="+", choices=TASKS, metavar="NAME", help="these tasks")
    add("--seeds", nargs="+", type=int, default=[0, 1, 2])
    add("--library", choices=["qwell", "ppo", "recurrent-ppo"], default="qwell")
    add("--source", type=Path, default=harness.HERE.parent / "src", help="another version's src")
    add("--python", help="the interpreter that has the library")
    add("--seconds", type=float, default=120, help="the budget of a run")
    add("--like", type=Path, help="give each task the seconds that it took in these results")
    add("--jobs", type=int, choices=[1, 2], default=1, help="with 2, each run has one core")
    add("--set", nargs="+", action="extend", type=setting, default=[], metavar="KEY=VALUE")
    mode = parser.add_mutually_exclusive_group(required=True).add_argument
    mode("--to", type=Path, help="run, and append the results to this file")
    mode("--table", nargs="+", type=Path, help="print these results")
    mode("--references", action="store_true", help="measure floors and references again")
    options = parser.parse_args()
    # Python would fall back on the installed version without a word.
    if not (options.source / "qwell").is_dir():
        parser.error(f"{options.source} holds no qwell")

    if options.only:
        tasks = [TASKS[name] for name in options.only]
    elif options.half:
        tasks = HALVES[options.half]
    else:
        tasks = [task for half in HALVES.values() for task in half]

    if options.references:
        header = ["task", "floor", "stored", "reference", "stored", "its error, as a share"]
        harness.print_table("References", header, [reference_row(task) for task in tasks])
    elif options.table:
        print_shares(tasks, options.table)
    elif not run_all(tasks, options):
        sys.exit("Some runs failed.")


if __name__ == "__main__":
    main()
