"""Compares two fingerprints, allowing for another processor's rounding, and words the result."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

DATA_TOLERANCE = 1e-6
STEP_TOLERANCE = 1e-5
FUNCTION_TOLERANCE = 1e-3
SUDDEN = 10_000  # a replay's error is sudden if it is this many times any earlier one
REWARD_COLUMN, TERMINATED_COLUMN, TRUNCATED_COLUMN = -3, -2, -1

SUBJECTS = {
    "env": "The environment",
    "eval_env": "The evaluation environment",
    "algo": "Your algorithm",
    "loss": "Your loss",
    "network": "Your network",
    "optimizer": "Your optimizer",
    "features": "Your features function",
}
# Chance, or a simulator's hidden state, may also change these kinds of measurement.
UNCERTAIN = {"replay", "model", "data", "features"}
MAYBE_RANDOM = "Data that is drawn anew in each process looks like such a change too."


class Key(NamedTuple):
    """Names a measurement. Two fingerprints are compared only on the keys that both have."""

    role: str  # "env", "eval_env" or "algo"
    kind: str
    label: str = ""


Terms = list[tuple[str, str]]  # a place in the code, and a number or an operator there
Measurements = dict[Key, Any]  # arrays, terms or texts, according to the kind


def _are_close(old: np.ndarray, new: np.ndarray, tolerance: float) -> bool:
    # A value that should be zero may be rounding noise, which is small beside the other values.
    floor = 0.1 * tolerance * np.median(np.abs(old[old != 0])) if old.any() else 0
    return old.shape == new.shape and np.allclose(old, new, rtol=tolerance, atol=floor)


def _in_replay(old: np.ndarray, new: np.ndarray) -> str | None:
    """Rounding may grow large in a chaotic simulator, but only an edit shows suddenly."""
    if old.shape[1] != new.shape[1]:
        return "its observation has another size"
    old, new = old[: len(new)], new[: len(old)]
    errors = np.abs(old - new) / (np.abs(old).max(0) + 0.1)
    # A stored replay may call a terminal step truncated too, which makes no difference to learning.
    errors[old[:, TERMINATED_COLUMN] > 1 - STEP_TOLERANCE, TRUNCATED_COLUMN] = 0
    worst = errors.max(-1)
    earlier = np.append(0, np.maximum.accumulate(worst)[:-1])
    is_sudden = worst > np.maximum(STEP_TOLERANCE, SUDDEN * earlier)
    step = is_sudden.argmax()
    if not is_sudden.any() or earlier[step] > STEP_TOLERANCE:
        return None
    place = f"step {step + 1} of a seeded replay"
    if errors[step, REWARD_COLUMN] > STEP_TOLERANCE:
        return f"{place} pays {new[step, REWARD_COLUMN]:g}, not {old[step, REWARD_COLUMN]:g}"
    if errors[step, :REWARD_COLUMN].max() > STEP_TOLERANCE:
        return f"{place} gives another observation"
    return f"the episode ends differently at {place}"


def _in_numbers(old: Terms, new: Terms) -> str | None:
    """Compares only which numbers occur. 0 and 1 come and go with any rewriting."""
    clauses = []
    for ours, theirs, verb in ((new, old, "is new in"), (old, new, "is gone from")):
        known = {"0", "-0", "1"} | {term for _, term in theirs}
        for place, term in ours:
            if term not in known and (term[-1].isdigit() or term.endswith(("inf", "nan"))):
                clauses.append(f"{term} {verb} {place}")
                break
    return f"the number {' and '.join(clauses)}" if clauses else None


def _in_terms(old: Terms, new: Terms) -> str | None:
    for (_, old_term), (place, new_term) in zip(old, new, strict=False):
        if old_term != new_term:
            return f"{place} has {new_term} where it had {old_term}"
    return None if len(old) == len(new) else f"{max(old, new, key=len)[-1][0]} was edited"


def _difference(key: Key, old: Any, new: Any, is_replayed: bool) -> str | None:
    match key.kind:
        case "replay":
            return _in_replay(old, new)
        case "terms":  # code that a replay has checked may be rewritten with the same numbers
            return _in_numbers(old, new) if is_replayed else _in_terms(old, new)
        case "field" if old != new:
            return f"{key.label} is {new:.60}, not {old:.60}"
        case "code" if old != new:
            return f"{key.label.partition('/')[2]} was edited"
        case "model" if not _are_close(old, new, DATA_TOLERANCE):
            return "its table of transitions and rewards is not the same"
        case "data" | "array" if not _are_close(old, new, DATA_TOLERANCE):
            return f"the data in {key.label} is not the same"
        case kind if kind in SUBJECTS and not _are_close(old, new, FUNCTION_TOLERANCE):
            return "it computes other values"
    return None


def differences(old: Measurements, new: Measurements) -> dict[Key, str]:
    shared = old.keys() & new.keys()
    found = {
        key: _difference(key, old[key], new[key], Key(key.role, "replay") in shared)
        for key in new
        if key in shared
    }
    return {key: text for key, text in found.items() if text}


def may_be_chance(keys: Iterable[Key]) -> bool:
    kinds = {key.kind for key in keys}
    return bool(kinds) and kinds <= UNCERTAIN


def sentences(found: dict[Key, str]) -> list[str]:
    features = Key("env", "features")
    if features in found:  # it explains the rest, since a replay's observations pass through it
        return [f"{SUBJECTS['features']} has changed: {found[features]}."]
    details: dict[str, list[str]] = {}
    for key, text in found.items():
        details.setdefault(SUBJECTS.get(key.kind) or SUBJECTS[key.role], []).append(text)
    changes = [f"{subject} has changed: {'; '.join(texts)}." for subject, texts in details.items()]
    return [*changes, MAYBE_RANDOM] if may_be_chance(found) else changes
