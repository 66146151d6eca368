"""A study's folder: its plan, and a run folder for each variant and seed."""

import json
import re
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from qwell.config import FIELDS, is_neutral
from qwell.errors import InputError
from qwell.report.evidence import Evidence
from qwell.storage.run_folder import CONFIG_FILE, STUDY_FILE, read_metrics
from qwell.storage.settings_file import read_settings
from qwell.storage.tensors import FORMAT_VERSION, replace_file, require_known_version
from qwell.studies.study import Study, Trial


@dataclass
class Plan:
    env: str
    settings: dict[str, Any]
    variants: dict[str, dict[str, Any]]
    seeds: list[int]
    format_version: int = FORMAT_VERSION

    def save(self, folder: Path) -> None:
        text = msgspec.json.format(msgspec.json.encode(self))
        replace_file(folder / STUDY_FILE, lambda file: file.write_bytes(text))

    @classmethod
    def read(cls, folder: Path) -> "Plan":
        path = folder / STUDY_FILE
        try:
            plan = msgspec.convert(json.loads(path.read_bytes()), cls)
        except (ValueError, msgspec.ValidationError) as error:
            raise InputError(f"{path} is damaged ({error}). Restore it from a copy.") from error
        require_known_version(plan.format_version, path)
        return plan

    def as_meant(self, settings: dict[str, Any], variant: str | None = None) -> dict[str, Any]:
        """Before format 3, None left a setting to the preset, and the study must go on so."""
        stored = self.settings if variant is None else self.variants.get(variant)
        if self.format_version > 2 or stored is None:
            return settings
        optional = {name for name in settings if FIELDS[name].metadata["optional"]} - stored.keys()
        return {k: v for k, v in settings.items() if not (k in optional and is_neutral(k, v))}

    def require_same(self, stored: "Plan", folder: Path, unused: Collection[str]) -> None:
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
            if ours.get(name) != theirs.get(name) and _unnamed(ours.get(name)) != theirs.get(name):
                raise InputError(
                    f"The study in {folder} has {name}={theirs.get(name)}, not {ours.get(name)}. "
                    "Give the same to continue it, or choose another folder."
                )


def _unnamed(setting: Any) -> Any:
    """As it stands in a folder that recorded nothing of a partial function."""
    if isinstance(setting, dict):
        return {name: _unnamed(each) for name, each in setting.items()}
    return "<functools:partial>" if str(setting).endswith("}>") else setting


def run_path(folder: Path, variant: str, seed: int) -> Path:
    return folder / re.sub(r"[^\w-]+", "-", variant) / f"seed-{seed}"


def chosen_by_preset(folder: Path, variant: str, algo: str) -> dict[str, Any]:
    """What the variant's runs so far were given, where another release's preset may differ."""
    files = sorted(run_path(folder, variant, 0).parent.glob(f"seed-*/{CONFIG_FILE}"))
    stored = read_settings(files[0]) if files else {}
    names = ("learner", "learning_rate", "anneal") if stored.get("algo") == algo else ()
    return {name: stored[name] for name in names if name in stored}


def read_trial(path: Path) -> Trial | None:
    """None until the run has finished."""
    evidence = Evidence.read(path)
    if evidence.score is None:
        return None
    kinds = [finding.kind for finding in evidence.findings]
    return Trial.of(evidence.score.mean, read_metrics(path), kinds)


def read_study(folder: Path) -> Study:
    """Of the seeds that every variant has finished."""
    plan = Plan.read(folder)
    trials: dict[str, list[Trial]] = {name: [] for name in plan.variants}
    seeds = []
    for seed in plan.seeds:
        found = {
            name: each for name in trials if (each := read_trial(run_path(folder, name, seed)))
        }
        if found and len(found) == len(trials):
            seeds.append(seed)
            for name, trial in found.items():
                trials[name].append(trial)
    if not seeds:
        raise InputError(f"No seed in {folder} has finished. Run the study's command again.")
    return Study(plan.env, plan.settings, seeds, trials)
