"""Brings a checkpoint of an earlier format up to the present one."""

import re
from typing import Any

import numpy as np

from qwell.q_functions.actor_state import REWARD
from qwell.types import Array

# From format 3 to 4. Each is applied in turn to the start, or the end, of every array's name.
RENAMED_ARRAYS = {
    r"^champion\.": "best.",
    r"^counts\.": "host.",
    r"^world\.mind": "world.actor",
    r"^state\.memory\.ring": "state.replay",
    r"^state\.memory\.top_priority": "state.sampler.largest",
    r"^state\.memory\.tree": "state.sampler.tree",
    r"^state\.(offered|barred|terminal)$": r"state.masks.\1",
    r"^state\.scales\.rounds": "state.scales.rollouts",
    r"^state\.parameters\.members": "state.family.policies",
    r"^state\.parameters\.predictor": "state.family.bonus.distillation.predictor",
    r"^state\.parameters\.predicted": "state.family.bonus.distillation.target",
    r"^state\.explorer\.bandit": "state.family.bandit",
    r"^state\.explorer\.reward": "state.family.mean_reward",
    r"^state\.explorer\.optimizers\.0": "state.explorer.embedding_optimizer",
    r"^state\.explorer\.optimizers\.1": "state.explorer.classifier_optimizer",
    r"^state\.explorer\.optimizers\.2": "state.explorer.optimizer",
    r"^state\.explorer\.episodic\.places": "state.explorer.episodic.embeddings",
    r"^state\.explorer": "state.family.bonus",
    r"\.on_policy$": ".is_greedy",
    r"\.idle$": ".is_padding",
    r"\.steps\.carry$": ".steps.core_state",
    r"\.steps\.novelty$": ".steps.intrinsic_reward",
    r"\.cue\.(action|reward)$": r".context.last_\1",
    r"\.cue\.member$": ".context.policy",
}
RENAMED_EVALUATION_FIELDS = {
    "next_look": "next_step",
    "champion_step": "best_step",
    "champion_return": "best_return",
    "mark": "progress_returns",
    "marked_value": "progress_value",
    "marked_step": "progress_step",
}
ADDED_BY_FORMAT_3 = {"state.scales.rewards", "state.scales.typical_reward"}
ADDED_BY_FORMAT_3 |= {"state.masks.barred", "state.masks.terminal", "state.parameters.needs_mask"}


def migrate(arrays: dict[str, Array], record: dict[str, Any], shapes: dict[str, Any]) -> None:
    """Change `arrays` and `record` in place. `shapes` describes the arrays that the run now has."""
    if "verdict" in record:
        _to_format_4(arrays, record)
    if "rewards" not in record["record"]:
        _to_format_3(arrays, shapes)


def _to_format_4(arrays: dict[str, Array], record: dict[str, Any]) -> None:
    fields = record.pop("verdict").items()
    record["evaluation"] = {RENAMED_EVALUATION_FIELDS.get(k, k): value for k, value in fields}
    for old in list(arrays):
        new = old
        for pattern, replacement in RENAMED_ARRAYS.items():
            new = re.sub(pattern, replacement, new)
        arrays[new] = arrays.pop(old)
    stores = ("state.replay.steps", "state.latest.steps", "state.recent")
    for steps in (each for each in stores if f"{each}.terminated" in arrays):
        terminated = arrays.pop(f"{steps}.terminated")
        arrays[f"{steps}.discount"] = 1 - terminated
        arrays[f"{steps}.is_last"] = arrays.pop(f"{steps}.truncated") | (terminated == 1)
        if f"{steps}.cue.begun" in arrays:
            arrays[f"{steps}.is_first"] = arrays.pop(f"{steps}.cue.begun") == 0
    if "world.actor" in arrays:
        arrays["world.reward"] = arrays["world.actor"][:, REWARD].copy()
    moments = arrays.pop("state.parameters.surprises", ())
    for name, value in zip(("samples", "mean", "variance"), moments, strict=False):
        arrays[f"state.family.bonus.distillation.errors.{name}"] = np.array(value)


def _to_format_3(arrays: dict[str, Array], shapes: dict[str, Any]) -> None:
    """Add the arrays that are new in format 3, with values that keep a network's units."""
    for name in ADDED_BY_FORMAT_3 & shapes.keys():
        arrays.setdefault(name, np.zeros(shapes[name].shape, shapes[name].dtype))
    if "state.scales.reward" in arrays:
        arrays["state.scales.record_reward"] = arrays["state.scales.reward"].copy()
        arrays["state.scales.value"] = np.array(arrays["state.parameters.units"][0])
