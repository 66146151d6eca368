"""Many runs at once: in this process, in one process a core, or on a Ray cluster."""

import contextlib
import itertools
import os
import shutil
import tempfile
import uuid
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import jax

from qwell.agent import Agent
from qwell.config import BATCH_LEARNERS, ENV_ARGUMENTS, Config, is_code
from qwell.engine.running import continue_run, start_run
from qwell.engine.session import Monitoring
from qwell.envs.compiled import jax_envs
from qwell.envs.task import Task
from qwell.errors import InputError, RunError
from qwell.loops.checkpoint import FREE_SETTINGS
from qwell.models.senses import input_width
from qwell.parallel import pickling
from qwell.parallel.pool import Pool
from qwell.report.evidence import EVIDENCE_FILE
from qwell.storage.run_folder import AGENT_FILE, CHECKPOINT_FILE, CONFIG_FILE, LOCK_FILE, RunFolder
from qwell.storage.settings_file import read_settings
from qwell.storage.tensors import replace_file
from qwell.system import runtime
from qwell.system.machine import CORES_VARIABLE, available_bytes, usable_cores

PROCESS_BYTES = 600_000_000  # that a worker takes before its replay


class Job(NamedTuple):
    env: Any
    settings: dict[str, Any]
    path: Path | None = None  # a run that is already there goes on
    report: bool = False
    study: str = ""  # the same for the jobs of one runner


def run_job(job: Job, callback: Any = None) -> Agent:
    with jax_envs.sharing(job.study):
        return _start_or_continue(job, callback)


def _start_or_continue(job: Job, callback: Any) -> Agent:
    env, settings, path, report, _ = job
    monitoring = Monitoring(callback, report=report)
    if not (path and (path / CONFIG_FILE).exists()):
        return start_run(env, settings, path, monitoring)
    stored = read_settings(path / CONFIG_FILE)
    # A batch method cannot go on, and has ended only once its evidence is there.
    marks = (
        [EVIDENCE_FILE]
        if stored.get("learner") in BATCH_LEARNERS
        else [CHECKPOINT_FILE, AGENT_FILE]
    )
    if not any((path / mark).exists() for mark in marks):
        _empty(path)
        return start_run(env, settings, path, monitoring)
    again = {
        name: value
        for name, value in settings.items()
        if is_code(name, value)
        or name in ENV_ARGUMENTS
        or (name in FREE_SETTINGS and value != stored.get(name))
    }
    return continue_run(path, env, again, monitoring)


def _empty(path: Path) -> None:
    """The lock's file stays: Windows cannot delete it, and elsewhere that would void the lock."""
    with RunFolder(path):
        for entry in path.iterdir():
            if entry.is_dir() and not entry.is_symlink():
                shutil.rmtree(entry)
            elif entry.name != LOCK_FILE:
                entry.unlink()


def _read_folder(path: Path | None) -> dict[str, bytes]:
    files = (file for file in path.rglob("*") if file.is_file()) if path else ()
    return {
        str(file.relative_to(path or "")): file.read_bytes()
        for file in files
        if file.name != LOCK_FILE
    }


def _write_folder(path: Path, files: Mapping[str, bytes]) -> None:
    # What marks a run as finished goes last.
    for name in sorted(files, key=lambda name: name == EVIDENCE_FILE):
        (path / name).parent.mkdir(parents=True, exist_ok=True)
        replace_file(path / name, lambda file, name=name: file.write_bytes(files[name]))  # type: ignore[misc]


def _run_afar(job: Job, files: Mapping[str, bytes]) -> tuple[Agent, dict[str, bytes]]:
    """On a machine that shares no disk with the user's."""
    with tempfile.TemporaryDirectory() as scratch:
        path = job.path and Path(scratch, job.path.name)
        if path:
            _write_folder(path, files)
        return run_job(job._replace(path=path)), _read_folder(path)


def _has_instance(task: Task) -> bool:
    return any(each.is_given for each in (task, task.held_out) if each)


def _places(task: Task, configs: Sequence[Config], most: int) -> list[dict[str, str]]:
    """The environment variables of each worker that this machine has use for."""
    has_processes = any(config.actors or config.workers for config in configs)
    if has_processes or _has_instance(task) or task.is_exclusive:
        return []
    visual = any(config.convolutions != "none" for config in configs)
    replay = max(
        each.replay * each.replay_size * task.layout.step_bytes(each.keeps_frames)
        for each in configs
    )
    most = min(most, available_bytes() // (PROCESS_BYTES + replay))
    # A run on pictures keeps several cores busy by itself, or one accelerator.
    places: list[dict[str, str]] = [{}] * min(usable_cores() // (4 if visual else 1), most)
    if visual and runtime.has_accelerator():
        visible = os.environ.get("CUDA_VISIBLE_DEVICES")
        names = visible.split(",") if visible else map(str, range(jax.local_device_count()))
        places = [{"CUDA_VISIBLE_DEVICES": name} for name in names][:most]
    cores = str(max(usable_cores() // max(len(places), 1), 1))
    shared = {CORES_VARIABLE: cores}
    if all(_is_small(task, config) for config in configs):
        # XLA's threads would only contend with the other workers, and a GPU would only be woken.
        shared |= {"PJRT_NPROC": "1", "JAX_PLATFORMS": "cpu"}
    return [each | shared for each in places]


def _is_small(task: Task, config: Config) -> bool:
    """Larger products are summed in parts, one a thread, so threads change their rounding."""
    widest = max(
        input_width(task.layout.observations.categories), task.layout.actions.count, *config.hidden
    )
    plain = config.learner == "network" and not (config.keeps_frames or config.network)
    return (
        plain
        and config.distribution == "scalar"
        and widest <= 64
        and config.batch_size <= 128
        and config.envs < runtime.LEAST_COMPILED_ENVS
    )


def _needs_accelerator(task: Task, config: Config) -> bool:
    """Whether `runtime.device_for` will choose one, as far as the settings tell."""
    layout = task.layout
    widths = [input_width(layout.observations.categories), *config.hidden, layout.actions.count]
    weights = sum(inputs * outputs for inputs, outputs in itertools.pairwise(widths))
    return (
        config.convolutions != "none"
        or config.envs >= runtime.LEAST_COMPILED_ENVS
        or weights >= runtime.LEAST_WEIGHTS
    )


def failure(error: Exception, run: str) -> Exception:
    """Bad input is the same for every run, but a breakdown should say whose it was."""
    return RunError(f"{run} failed: {error}") if isinstance(error, RunError) else error


class Runner(contextlib.ExitStack):
    """It keeps its workers, and all that they have compiled, until it is closed."""

    def __init__(self, task: Task, configs: Sequence[Config], most: int, ray: str | None) -> None:
        super().__init__()
        self._study = uuid.uuid4().hex
        self._pool: Pool | None = None
        self._afar = ray is not None and not any(config.actors for config in configs)
        if ray is not None or any(config.actors for config in configs):
            from qwell.parallel import cluster

            if _has_instance(task):
                raise InputError(
                    "An instance is never copied, so it cannot go to Ray. Give its class or id."
                )
            self.enter_context(cluster.connected(ray or cluster.LOCAL))
        self._wants_gpu = self._afar and any(_needs_accelerator(task, each) for each in configs)
        self._places = [] if self._afar else _places(task, configs, most)

    def run(
        self, jobs: Sequence[Job], callback: Any = None
    ) -> Iterator[tuple[int, Agent | Exception]]:
        """Each job's number with its agent, or the reason that there is none, as they finish."""
        jobs = [job._replace(study=self._study) for job in jobs]
        if self._afar:
            yield from self._on_cluster(jobs)
            return
        parcels = None
        if len(self._places) > 1 and callback is None and jobs:
            with contextlib.suppress(InputError):  # nobody asked for processes, and this one can
                parcels = [self._pack(job) for job in jobs]
        if parcels:
            self._pool = self._pool or self.enter_context(contextlib.closing(Pool(self._places)))
            yield from self._pool.map(parcels)
            return
        for index, job in enumerate(jobs):
            try:
                yield index, run_job(job, callback)
            except (InputError, RunError) as error:
                yield index, error

    def _pack(self, job: Job) -> bytes:
        work = (
            partial(_run_afar, job, _read_folder(job.path)) if self._afar else partial(run_job, job)
        )
        code = [value for name, value in job.settings.items() if is_code(name, value)]
        return pickling.pack(work, [job.env, *code], self._afar)

    def _on_cluster(self, jobs: Sequence[Job]) -> Iterator[tuple[int, Any]]:
        from qwell.parallel import cluster

        outcomes = cluster.spread([self._pack(job) for job in jobs], self._wants_gpu)
        for index, outcome in self.enter_context(contextlib.closing(outcomes)):
            if not isinstance(outcome, Exception):
                outcome, files = outcome
                if path := jobs[index].path:
                    _write_folder(path, files)
            yield index, outcome
