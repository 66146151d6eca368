"""A study's folder: its plan, and a run folder for each variant and seed."""

import json
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from qwell.config import FIELDS, is_neutral
from qwell.errors import InputError
from qwell.report.evidence import RunResults
from qwell.storage.run_folder import CONFIG_FILE, STUDY_FILE, read_metrics
from qwell.storage.settings_file import read_settings
from qwell.storage.tensors import FORMAT_VERSION, replace_file, require_known_version
from qwell.studies.study import RunResult, Study

Variants = dict[str, dict[str, Any]]  # by name, the settings that make each variant differ


@dataclass
class StudyPlan:
    """What a study was asked to run, as study.json stores it."""

    env: str
    settings: dict[str, Any]
    variants: Variants
    seeds: list[int]
    format_version: int = FORMAT_VERSION

    def save(self, folder: Path) -> None:
        text = msgspec.json.format(msgspec.json.encode(self))
        replace_file(folder / STUDY_FILE, lambda file: file.write_bytes(text))

    @classmethod
    def read(cls, folder: Path) -> "StudyPlan":
        path = folder / STUDY_FILE
        try:
            plan = msgspec.convert(json.loads(path.read_bytes()), cls)
        except (ValueError, msgspec.ValidationError) as error:
            raise InputError(f"{path} is damaged ({error}). Restore it from a copy.") from error
        require_known_version(plan.format_version, path)
        return plan

    def as_meant(self, settings: dict[str, Any], variant: str | None = None) -> dict[str, Any]:
        """Drop a None that this study began with: before format 3, it meant the preset's value."""
        stored = self.settings if variant is None else self.variants.get(variant)
        if self.format_version > 2 or stored is None:
            return settings
        optional = {name for name in settings if FIELDS[name].metadata["optional"]} - stored.keys()
        return {k: v for k, v in settings.items() if not (k in optional and is_neutral(k, v))}

    def require_same(self, stored: "StudyPlan", folder: Path, unused: Collection[str]) -> None:
        """More seeds or variants may join a study, but nothing that it has run may change.

        Stored settings that are `unused` may be left out, since they never had any effect.
        """

        def needed(then: dict[str, Any], now: dict[str, Any]) -> dict[str, Any]:
            return {k: v for k, v in then.items() if k in now or k not in unused}

        ours = {"env": self.env} | self.settings
        theirs = {"env": stored.env} | needed(stored.settings, self.settings)
        for name in self.variants.keys() & stored.variants.keys():
            ours[name] = self.variants[name]
            theirs[name] = needed(stored.variants[name], self.variants[name])
        for name in sorted(ours.keys() | theirs.keys()):
            if theirs.get(name) not in (ours.get(name), _with_bare_partials(ours.get(name))):
                raise InputError(
                    f"The study in {folder} has {name}={theirs.get(name)}, not {ours.get(name)}. "
                    "Give the same to continue it, or choose another folder."
                )


def _with_bare_partials(setting: Any) -> Any:
    """The setting as older releases stored it, with no name or arguments for a partial."""
    if isinstance(setting, dict):
        return {name: _with_bare_partials(each) for name, each in setting.items()}
    return "<functools:partial>" if str(setting).endswith("}>") else setting


def run_path(folder: Path, variant: str, seed: int) -> Path:
    return folder / re.sub(r"[^\w-]+", "-", variant) / f"seed-{seed}"


def with_earlier_choices(variants: Variants, given: Mapping[str, Any], folder: Path) -> Variants:
    """Keep each variant's learner and rate, which the presets of a later release may change."""
    pinned = {}
    for name, changes in variants.items():
        files = sorted(run_path(folder, name, 0).parent.glob(f"seed-*/{CONFIG_FILE}"))
        stored = read_settings(files[0]) if files else {}
        if stored.get("algo") != {**given, **changes}.get("algo", "auto"):
            stored = {}
        kept = [k for k in ("learner", "learning_rate", "anneal") if k in stored and k not in given]
        pinned[name] = {k: stored[k] for k in kept} | changes
    return pinned


def read_result(path: Path) -> RunResult | None:
    """The result in a run's folder, or None until the run has finished."""
    evidence = RunResults.read(path)
    if evidence.score is None:
        return None
    return RunResult.of(evidence.score, read_metrics(path), evidence.findings)


def read_study(folder: Path) -> Study:
    """The study so far, over the seeds that every variant has finished."""
    plan = StudyPlan.read(folder)
    finished = {}
    for seed in plan.seeds:
        results = {name: read_result(run_path(folder, name, seed)) for name in plan.variants}
        if results and all(results.values()):
            finished[seed] = results
    if not finished:
        raise InputError(f"No seed in {folder} has finished. Run the study's command again.")
    runs: dict[str, list[Any]] = {
        name: [results[name] for results in finished.values()] for name in plan.variants
    }
    return Study(plan.env, plan.settings, list(finished), runs)
