"""One set of settings trained on several seeds, each in a run of its own."""

import contextlib
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from qwell.agent import Agent
from qwell.api import settings as user_settings
from qwell.api.jobs import Job, Runner
from qwell.api.session import Callback
from qwell.config import checked
from qwell.errors import InputError, RunError
from qwell.storage.run_folder import SEEDS_FILE, RunFolder, require_unused
from qwell.storage.settings_file import write_settings


def _run(
    env: Any,
    given: dict[str, Any],
    changes: Mapping[str, Any],
    out: Path | None,
    callback: Callback | None,
    progress: bool,
    report: bool,
) -> Any:
    count, ray, first = given.pop("seeds", None), given.pop("ray", None), given.pop("seed", 0)
    if callback and ray and "actors" not in given:
        raise InputError("A callback runs in this process, so its runs cannot go to a Ray cluster.")
    env, seeds = (
        user_settings.environment(env, given.get("env")),
        range(first, first + (count or 1)),
    )
    paths = [out / f"seed-{seed}" if out and count else out for seed in seeds]
    jobs = [
        Job(env, given | {"seed": seed}, path, report, changes)
        for seed, path in zip(seeds, paths, strict=True)
    ]
    agents: dict[int, Agent] = {}
    with contextlib.ExitStack() as stack:
        with user_settings.open_task(env, given) as task:
            config = user_settings.config_for(task, given | {"seed": first})
            runner = stack.enter_context(Runner(task, [config], len(jobs), ray))
        if out and count:
            stack.enter_context(RunFolder(out))
            write_settings(out / SEEDS_FILE, config.as_table() | {"seeds": count})
        try:
            for index, agent in runner.run(jobs, callback):
                if isinstance(agent, RunError):
                    raise RunError(f"Seed {seeds[index]} failed: {agent}") from agent
                agents[index] = agent
                if progress:
                    print(
                        f"[{len(agents)}/{len(jobs)}] seed {seeds[index]}: {agent.score}",
                        file=sys.stderr,
                    )
        except KeyboardInterrupt:
            advice = f" Continue with: qwell resume {out}" if out and count else ""
            raise KeyboardInterrupt(f"Stopped.{advice}") from None
    return [agents[index] for index in range(count)] if count else agents[0]


def train_seeds(
    env: Any,
    given: dict[str, Any],
    out: Path | None,
    callback: Callback | None,
    progress: bool,
    report: bool,
) -> Any:
    if out:
        require_unused(out)
    return _run(env, given, {}, out, callback, progress, report)


def resume_seeds(
    path: Path,
    env: Any,
    settings: Mapping[str, Any],
    callback: Callback | None,
    progress: bool,
    report: bool,
) -> Any:
    changes = {name: value for name, value in checked(settings).items() if name != "ray"}
    given = user_settings.gather_again(path / SEEDS_FILE, settings)
    return _run(env, given, changes, path, callback, progress, report)
