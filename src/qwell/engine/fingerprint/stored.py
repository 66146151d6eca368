"""A fingerprint: taken from a task, kept in a folder, and compared when work there goes on."""

import contextlib
import inspect
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from qwell.config import Config, is_code
from qwell.engine.fingerprint import behaviour, differences
from qwell.engine.fingerprint.bytecode import Code, is_users_class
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
MAYBE_DRAWN = "Data that is drawn anew in each process looks like such a change too."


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


def _parameters(cls: type) -> set[str]:
    constructors = (vars(each).get("__init__") for each in cls.__mro__)
    functions = filter(inspect.isfunction, constructors)
    return {name for each in functions for name in inspect.signature(each).parameters}


def _data(layers: Sequence[Any], code: Code, with_arguments: bool) -> dict[str, Any]:
    """The tables that `reset` and `step` read and never assign.

    `with_arguments` adds the numbers that a constructor was given and has kept.
    """
    found = {name: _attempt(behaviour.table, value) for name, value in code.globals_read.items()}
    for layer in layers:
        arguments = _parameters(type(layer)) if with_arguments else set()
        for name, value in getattr(layer, "__dict__", {}).items():
            if name not in code.attributes_read and is_users_class(type(layer)):
                continue
            if name in arguments and isinstance(value, int | float):
                found[name] = np.array([value], float)
            elif name in code.attributes_read:
                found[name] = _attempt(behaviour.table, value)
    return {k: table for k, table in found.items() if table is not None and k not in code.state}


def _measure(task: Task, role: str, steps: int, attempt: int, is_only: bool) -> Parts:
    """`is_only` says that no other instance can be made, to see whether they differ."""
    layers = _layers(task)
    code = _attempt(Code, [type(layer) for layer in layers]) or Code([])
    parts = {}
    if role == "env":
        parts[Key(role, "features")] = _attempt(behaviour.features, task)
    if code.terms:
        numbers = [(place, number) for number, place in code.numbers.items()]
        parts[Key(role, "numbers", code.dialect)] = numbers
        parts[Key(role, "terms", code.dialect)] = code.terms
    # What may be drawn anew is no evidence of an edit, which leaves only the code to go by.
    if not (code.has_varying_global or (is_only and code.constructor_draws)):
        parts[Key(role, "model")] = model = _attempt(behaviour.model, task)
        # Of a library's environment, its model or its id may say all.
        if code.terms or not (model is not None or task.game or _attempt(lambda: task.twin)):
            before = {} if code.constructor_varies_by_process else _data(layers, code, is_only)
            if steps:
                parts[Key(role, "replay")] = _attempt(behaviour.replay, task, steps, attempt)
            for name, table in _data(layers, code, is_only).items():
                if np.array_equal(table, before.get(name, ())):  # or it is state, and not data
                    parts[Key(role, "data", name)] = table
    return {key: part for key, part in parts.items() if part is not None}


def _is_only_instance(task: Task) -> bool:
    return task.is_given or not (task.can_reopen or task.jax_env)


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
    changes = [f"{subject} has changed: {'; '.join(each)}." for subject, each in details.items()]
    return [*changes, MAYBE_DRAWN] if found and _are_uncertain(found) else changes


def _are_uncertain(keys: Iterable[Key]) -> bool:
    return all(key.kind in UNCERTAIN for key in keys)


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
    task: Task
    config: Config
    parts: Parts
    before_training: bool = False  # on this very task, which must then be left as it was made

    @classmethod
    def of(cls, task: Task, config: Config, before_training: bool = False) -> "Fingerprint":
        runtime.configure()
        fingerprint = cls(task, config, {}, before_training)
        for name, measure in FUNCTIONS.items():
            is_own = is_code(name, getattr(config, name))
            if is_own and (found := _attempt(measure, task, config)) is not None:
                fingerprint.parts[Key("env", name)] = found
        for role, each in fingerprint._tasks.items():
            parts = _measure(each, role, fingerprint._steps(each), 0, _is_only_instance(each))
            fingerprint.parts |= parts
            # A library's model is taken to repeat itself, unless arguments ask for a random one.
            if (kinds := {key.kind for key in parts}) - {"model"} or (kinds and each.env_args):
                fingerprint._measure_again(role, attempt=1, anew=each.can_reopen)
        return fingerprint

    @property
    def _tasks(self) -> dict[str, Task]:
        held_out = self.task.held_out
        return {"env": self.task} | ({"eval_env": held_out} if held_out else {})

    def _steps(self, task: Task) -> int:
        """Of a replay: 0 where training would inherit the state that it leaves behind."""
        if not task.jax_env and (task.is_given or (self.before_training and not task.can_reopen)):
            return 0
        budget = self.config.steps or self.config.episodes  # a small one suggests a slow simulator
        return min(int(BUDGET_SHARE * budget) + 1, MOST_STEPS) if budget else MOST_STEPS

    def _measure_again(self, role: str, attempt: int, anew: bool) -> None:
        """With `anew`, on another instance if there may be one: each may be drawn as it is made."""
        task = self._tasks[role]
        steps, is_only = self._steps(task), _is_only_instance(task)
        if is_only or not anew:
            self._keep_what_repeats(role, _measure(task, role, steps, attempt, is_only))
            return
        with task.again() as another:
            self._keep_what_repeats(role, _measure(another, role, steps, attempt, is_only))
        task.reopen()

    def _keep_what_repeats(self, role: str, again: Parts) -> None:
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
            is_certain = not (found and _are_uncertain(found))
            if is_certain or (attempt and time.monotonic() > deadline):
                break
            for role in {key.role for key in found}:  # two equal replays may have been luck
                self._measure_again(role, attempt, anew=True)
        return _sentences(found)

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
                self._keep_what_repeats(role, _measure(task, role, 0, 0, _is_only_instance(task)))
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
