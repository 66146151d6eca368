"""A fingerprint: taken from a task, kept in a folder, and compared when work there goes on."""

import contextlib
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from qwell.config import Config, is_code
from qwell.engine.fingerprint import behaviour, differences
from qwell.engine.fingerprint.bytecode import Code
from qwell.envs.task import Task
from qwell.errors import InputError
from qwell.storage import tensors
from qwell.storage.run_folder import AGENT_FILE, CHECKPOINT_FILE
from qwell.system import runtime

FINGERPRINT_FILE = "fingerprint.safetensors"
MOST_STEPS, BUDGET_SHARE = 250, 0.02  # of one replay
RETRIES, RETRY_SECONDS = 20, 1.0

FUNCTIONS = {"loss": behaviour.loss, "network": behaviour.network, "optimizer": behaviour.optimizer}
FUNCTION_NAMES = {name: f"Your {name}" for name in FUNCTIONS} | {
    "features": "Your features function"
}
ROLES = {"env": "The environment", "eval_env": "The evaluation environment"}
# Kinds of measurement that chance, or a simulator's hidden state, may also change.
UNCERTAIN = {"replay", "model", "data", "features"}


class Key(NamedTuple):
    role: str  # one of ROLES
    kind: str
    label: str = ""


Parts = dict[Key, Any]  # arrays, or a list of terms for code


def _attempt(measure: Callable[..., Any], *arguments: Any) -> Any:
    """None if the user's code fails. Where that matters, training will say so in full."""
    with contextlib.suppress(Exception), np.errstate(all="ignore"):
        return measure(*arguments)
    return None


def _layers(task: Task) -> list[Any]:
    """The environment's wrappers, and then itself."""
    layers = [task.jax_env.inner.env if task.jax_env else task.env]
    while True:
        held = getattr(layers[-1], "__dict__", {})
        inner = held["envs"][0] if task.is_vector and held.get("envs") else held.get("env")
        if inner is None or any(inner is layer for layer in layers):
            return layers
        layers.append(inner)


def _tables(holders: Sequence[dict[str, Any]]) -> dict[str, Any]:
    named = {name: value for holder in holders for name, value in holder.items()}
    found = {name: _attempt(behaviour.table, value) for name, value in named.items()}
    return {name: table for name, table in found.items() if table is not None}


def _measure(task: Task, role: str, steps: int, attempt: int) -> Parts:
    layers = _layers(task)
    code = _attempt(Code, [type(layer) for layer in layers])
    has_own_code = bool(code and code.terms)
    parts = {Key(role, "model"): _attempt(behaviour.model, task)}
    if role == "env":
        parts[Key(role, "features")] = _attempt(behaviour.features, task)
    # Of a library's environment, its model or its id may say all.
    is_known = parts[Key(role, "model")] is not None or task.game or _attempt(lambda: task.twin)
    if has_own_code or not is_known:
        holders = [code.data if code else {}, *(getattr(each, "__dict__", {}) for each in layers)]
        before = _tables(holders)
        if steps:
            parts[Key(role, "replay")] = _attempt(behaviour.replay, task, steps, attempt)
        for name, table in _tables(holders).items():
            if np.array_equal(table, before.get(name, ())):  # or it is state, and not data
                parts[Key(role, "data", name)] = table
    if has_own_code:
        numbers = [(place, number) for number, place in code.numbers.items()]
        parts[Key(role, "numbers", code.dialect)] = numbers
        parts[Key(role, "terms", code.dialect)] = code.terms
    return {key: part for key, part in parts.items() if part is not None}


def _difference(key: Key, then: Any, now: Any) -> str | None:
    if key.kind in FUNCTION_NAMES:
        same = differences.are_close(then, now, differences.FUNCTION_TOLERANCE)
        return None if same else "it computes other values"
    if key.kind in ("model", "data"):
        same = differences.are_close(then, now, differences.DATA_TOLERANCE)
        what = f"the data in {key.label}" if key.label else "its table of transitions and rewards"
        return None if same else f"{what} is not the same"
    if key.kind == "replay":
        return differences.in_replay(then, now)
    compare = differences.in_numbers if key.kind == "numbers" else differences.in_terms
    return compare(then, now)


def _differences(then: Parts, now: Parts) -> dict[Key, str]:
    shared, found = [key for key in now if key in then], {}
    for key in shared:
        # Where a replay vouches for the code, it may be rewritten with the same numbers.
        skipped = "terms" if Key(key.role, "replay") in shared else "numbers"
        if key.kind != skipped and (text := _difference(key, then[key], now[key])):
            found[key] = text
    return found


def _sentences(found: dict[Key, str]) -> list[str]:
    details: dict[str, list[str]] = {}
    for key, text in found.items():
        subject = FUNCTION_NAMES.get(key.kind) or ROLES[key.role]
        details.setdefault(subject, []).append(text)
    if FUNCTION_NAMES["features"] in details:  # which a replay's observations pass through
        return [f"{FUNCTION_NAMES['features']} has changed: it computes other values."]
    return [f"{subject} has changed: {'; '.join(each)}." for subject, each in details.items()]


def _read(folder: Path) -> Parts:
    try:
        arrays, terms = tensors.read(folder / FINGERPRINT_FILE, "fingerprint")
    except InputError as error:
        raise InputError(f"{error} Or delete it, to go on without a check for changes.") from error
    return {Key(*name.split("/", 2)): part for name, part in (arrays | terms).items()}


def _read_all(folders: Sequence[Path]) -> list[Parts]:
    """Without what some run could not repeat, which is no evidence about the others."""
    stored = [_read(folder) for folder in folders if (folder / FINGERPRINT_FILE).exists()]
    counts = Counter(key for parts in stored for key in parts if key.kind in UNCERTAIN)
    unsure = {key for key, count in counts.items() if count < len(stored)}
    return [{key: parts[key] for key in parts.keys() - unsure} for parts in stored]


@dataclass
class Fingerprint:
    """Take it before training begins, since it plays the task's own copy."""

    task: Task
    config: Config
    parts: Parts

    @classmethod
    def of(cls, task: Task, config: Config) -> "Fingerprint":
        runtime.configure()
        fingerprint = cls(task, config, {})
        for name, measure in FUNCTIONS.items():
            is_own = is_code(name, getattr(config, name))
            if is_own and (found := _attempt(measure, task, config)) is not None:
                fingerprint.parts[Key("env", name)] = found
        for role, each in fingerprint._tasks.items():
            fingerprint.parts |= _measure(each, role, fingerprint._steps, attempt=0)
            fingerprint._keep_what_repeats(each, role, fingerprint._steps, attempt=1)
        return fingerprint

    @property
    def _tasks(self) -> dict[str, Task]:
        held_out = self.task.held_out
        return {"env": self.task} | ({"eval_env": held_out} if held_out else {})

    @property
    def _steps(self) -> int:
        """A small budget suggests a slow simulator."""
        budget = self.config.steps or self.config.episodes
        return min(int(BUDGET_SHARE * budget) + 1, MOST_STEPS) if budget else MOST_STEPS

    def _keep_what_repeats(self, task: Task, role: str, steps: int, attempt: int) -> None:
        again = _measure(task, role, steps, attempt)
        for key in [key for key in self.parts if key.role == role and key.kind in UNCERTAIN]:
            is_lost = key.kind == "data" and key not in again
            if is_lost or (key in again and not np.array_equal(self.parts[key], again[key])):
                del self.parts[key]

    def changes_since(self, folders: Sequence[Path]) -> list[str]:
        """A sentence for each. Folders from before there were fingerprints show none."""
        stored = _read_all(folders)
        deadline = time.monotonic() + RETRY_SECONDS
        for attempt in range(RETRIES):
            found = next(filter(None, (_differences(each, self.parts) for each in stored)), {})
            is_certain = not found or any(key.kind not in UNCERTAIN for key in found)
            if is_certain or (attempt and time.monotonic() > deadline):
                break
            # Two equal replays may have been luck, and a simulator may be drawn as it is made.
            for role in {key.role for key in found}:
                with self._another(self._tasks[role]) as task:
                    self._keep_what_repeats(task, role, self._steps, attempt)
        return _sentences(found)

    def _another(self, task: Task) -> contextlib.AbstractContextManager[Task]:
        return contextlib.nullcontext(task) if task.fixed_copies or task.is_given else task.again()

    def save(self, folder: Path) -> None:
        folder.mkdir(exist_ok=True)
        named = {"/".join(key): part for key, part in self.parts.items()}
        arrays = {name: part for name, part in named.items() if isinstance(part, np.ndarray)}
        terms = {name: part for name, part in named.items() if name not in arrays}
        tensors.write(folder / FINGERPRINT_FILE, "fingerprint", arrays, terms)

    @contextlib.contextmanager
    def kept_in(self, folder: Path) -> Iterator[None]:
        """Around training. What training itself changes, such as a curriculum, is then left out."""
        self.save(folder)
        try:
            yield
        finally:
            count = len(self.parts)
            for role, task in self._tasks.items():
                self._keep_what_repeats(task, role, self._steps * task.is_given, attempt=0)
            if len(self.parts) < count:
                self.save(folder)


def refusal(changes: Sequence[str], folder: Path) -> InputError:
    return InputError(
        f"{' '.join(changes)} Going on in {folder} would mix the old version's results with the "
        "new one's, so it is refused. Put it back as it was, or start in a new folder. If "
        f"the change does not matter, delete every {FINGERPRINT_FILE} under {folder}."
    )


def unchanged_seeds(task: Task, config: Config, parent: Path, folder: Path) -> Fingerprint:
    """Refuses an edit since the runs in `parent/seed-N`, which are part of `folder`.

    Save the result in `parent`: a worker process may see less of the user's code than this one.
    """
    fingerprint, runs = Fingerprint.of(task, config), sorted(parent.glob("seed-*/"))
    # A run that has stored nothing starts afresh, so an edit to its code mixes nothing.
    begun = [run for run in runs if (run / CHECKPOINT_FILE).exists() or (run / AGENT_FILE).exists()]
    if begun and (changes := fingerprint.changes_since([parent, *begun])):
        raise refusal(changes, folder)
    return fingerprint
