"""Every preset and every command, small and large, through each interface and each loop."""

import contextlib
import itertools
import os
import shutil
import subprocess
import sys
import tempfile
import time
from unittest import mock

from harness import HERE, measure, print_table

from qwell.presets import PRESETS

PYTHON, COMPILED, KNOWN = (
    f"{HERE}/ferry.py:{name}" for name in ("Ferry", "CompiledFerry", "KnownFerry")
)
SMALL, LARGE = 5000, 200_000  # steps
EPISODE = {"max_episode_steps": 100}
COUNTABLE = {"env_args": {"countable": True}}
FUNCTIONS = {"eval": "evaluate", "report": "write_report"}


def as_flags(settings):
    for name, value in settings.items():
        yield "--" + name.replace("_", "-")
        yield from value if isinstance(value, list) else [str(value)]


def by_command(command, target, settings):
    """Seconds for a whole process."""
    start, words = time.perf_counter(), [command, *[target] * bool(target), *as_flags(settings)]
    ran = subprocess.run([sys.executable, "-m", "qwell", *words], capture_output=True, text=True)
    if ran.returncode:
        raise RuntimeError(f"qwell {' '.join(words)} failed: {ran.stderr}")
    return time.perf_counter() - start


def by_function(command, target, settings):
    """Seconds for one call, in a new process that has imported Qwell."""
    call = {"function": FUNCTIONS.get(command, command), "target": target, "settings": settings}
    return measure("qwell", "call", **call)["seconds"]


def cell(*seconds):
    return " / ".join(f"{each:.1f}" for each in seconds)


def preset_times(reuse):
    variants = {"`auto`, a table": {"algo": "auto", **COUNTABLE}}
    for name, preset in PRESETS.items():
        is_table = preset.settings.get("learner") == "linear"
        variants[f"`{name}`"] = {"algo": name, **(COUNTABLE if is_table else {})}
    variants["`sarsa`, tiles"] = {"algo": "sarsa", "features": "tiles"}
    rows = []
    for name, settings in variants.items():
        row = [name]
        for env in (COMPILED, PYTHON):
            with tempfile.TemporaryDirectory() as scratch, empty_cache(scratch):
                outs = (f"{scratch}/{count}" for count in itertools.count())
                small, large = (settings | EPISODE | {"steps": steps} for steps in (SMALL, LARGE))
                row.append(cell(by_command("train", env, small | {"out": next(outs)})))
                for given in (small, large):
                    command = by_command("train", env, given | {"out": next(outs)})
                    row.append(cell(command, by_function("train", env, given)))
        rows.append(row)
    columns = ["first run", f"{SMALL:,}", f"{LARGE:,}"]
    header = [f"{loop}: {column}" for loop in ("compiled", "Python") for column in columns]
    print_table("Presets: seconds by command / by function", ["preset", *header], rows)


def empty_cache(folder):
    return mock.patch.dict(os.environ, XDG_CACHE_HOME=folder)


def _jobs(env, large, folder):
    """Each command's target and settings. Those that need a run or a log find it in `folder`."""
    run, log, scale = f"{folder}/run", f"{folder}/log.csv", 10 if large else 1
    steps = LARGE if large else SMALL
    by_command("train", env, EPISODE | {"steps": steps, "out": run})
    by_command("eval", run, {"env": env, "episodes": 2000 if large else 200, "record": log})
    study = EPISODE | {"steps": 10_000 * scale, "seeds": 2}
    yield "check", env, EPISODE
    yield "eval", run, {"env": env, "episodes": 100 * scale}
    yield "watch", run, {"env": env, "episodes": scale, "to": f"{folder}/clip.gif"}
    yield "report", run, {"env": env}
    yield "export", run, {"to": f"{folder}/agent.onnx"}
    yield "resume", run, {"env": env, "steps": 2 * steps}
    yield "compare", env, study | {"algos": ["dqn", "double-dqn"]}
    yield "ablate", env, study
    yield "tune", env, study | {"trials": 4, "seeds": 1, "confirm_seeds": 2}
    if env == PYTHON:  # the rest run no loop, or only the one for Python environments
        yield "trace", env, EPISODE | {"steps": 100 * scale, "to": f"{folder}/trace.html"}
        yield "solve", KNOWN, {"env_args": {"quay": 100 * scale}}
        yield "fit", log, {}


def command_times(reuse):
    cells = {}
    for env, large in itertools.product((COMPILED, PYTHON), (False, True)):
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            for command, target, settings in _jobs(env, large, folder):
                seconds = []
                # A first small run fills the compilation cache, which the large ones share.
                for timer in (by_command, by_command, by_function)[large:]:
                    if command == "resume":
                        target = shutil.copytree(f"{folder}/run", f"{folder}/{len(seconds)}")
                    seconds.append(timer(command, target, settings))
                cells.setdefault(command, {})[env, large] = cell(*seconds[-2:])
    cells["list"] = {(PYTHON, False): cell(by_command("list", None, {}))}
    columns = list(itertools.product((COMPILED, PYTHON), (False, True)))
    rows = [[f"`{name}`", *(row.get(key, "") for key in columns)] for name, row in cells.items()]
    header = [f"{loop}: {size}" for loop in ("compiled", "Python") for size in ("small", "large")]
    print_table("Commands: seconds by command / by function", ["command", *header], rows)
