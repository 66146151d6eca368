"""One set of settings trained on several seeds, each in a run of its own."""

import contextlib
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from qwell.agent import Agent
from qwell.engine import settings as user_settings
from qwell.engine.fingerprint import unchanged_seeds
from qwell.engine.jobs import Job, Runner, failure
from qwell.engine.session import Monitoring
from qwell.errors import InputError
from qwell.loops.checkpoint import FREE_SETTINGS
from qwell.storage.run_folder import SEEDS_FILE, RunFolder, read_metrics, require_unused
from qwell.storage.settings_file import read_settings, write_settings


def _run(
    env: Any,
    given: dict[str, Any],
    stored: dict[str, Any] | None,
    out: Path | None,
    monitoring: Monitoring,
) -> Any:
    count, ray, first = given.pop("seeds", None), given.pop("ray", None), given.pop("seed", 0)
    if monitoring.callback and ray and "actors" not in given:
        raise InputError("A callback runs in this process, so its runs cannot go to a Ray cluster.")
    env, seeds = (
        user_settings.environment(env, given.pop("env", None)),
        range(first, first + (count or 1)),
    )
    paths = [out / f"seed-{seed}" if out and count else out for seed in seeds]
    jobs = [
        Job(env, given | {"seed": seed}, path, monitoring.report)
        for seed, path in zip(seeds, paths, strict=True)
    ]
    agents: dict[int, Agent] = {}
    with contextlib.ExitStack() as stack:
        with user_settings.open_task(env, given) as task:
            config = user_settings.config_for(task, given | {"seed": first})
            fingerprint = unchanged_seeds(task, config, out, out) if out and count else None
            runner = stack.enter_context(Runner(task, [config], len(jobs), ray))
        if out:
            stack.enter_context(RunFolder(out))
            if stored is None:
                require_unused(out)  # another process may have got there first
        if out and fingerprint:
            # Only what may change in mid-run is taken from a resume, which a seed may yet refuse.
            table, stored = config.as_table() | {"seeds": count}, stored or {}
            kept = {name: value for name, value in stored.items() if name not in FREE_SETTINGS}
            write_settings(out / SEEDS_FILE, table | kept)
            fingerprint.save(out)
        try:
            for index, agent in runner.run(jobs, monitoring.callback):
                if isinstance(agent, Exception):
                    raise failure(agent, f"Seed {seeds[index]}")
                agents[index] = agent
                if monitoring.progress:
                    print(
                        f"[{len(agents)}/{len(jobs)}] seed {seeds[index]}: {agent.score}",
                        file=sys.stderr,
                    )
        except KeyboardInterrupt:
            advice = f" Continue with: qwell resume {out}" if out and count else ""
            raise KeyboardInterrupt(f"Stopped.{advice}") from None
    return [agents[index] for index in range(count)] if count else agents[0]


def train_seeds(env: Any, given: dict[str, Any], out: Path | None, monitoring: Monitoring) -> Any:
    if out:
        require_unused(out)
    return _run(env, given, None, out, monitoring)


def resume_seeds(path: Path, env: Any, settings: Mapping[str, Any], monitoring: Monitoring) -> Any:
    given = user_settings.gather_again(path / SEEDS_FILE, settings)
    for name, logged in (("steps", "step"), ("episodes", "episodes")):
        logs = (read_metrics(run) for run in path.glob("seed-*/") if settings.get(name))
        done = max((log[-1].get(logged, 0) for log in logs if log), default=0)
        if done > given.get(name, done):
            raise InputError(f"{name} is each run's total, and one has had {done:,}. Give more.")
    return _run(env, given, read_settings(path / SEEDS_FILE), path, monitoring)
