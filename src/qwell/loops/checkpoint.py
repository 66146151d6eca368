"""All that a run needs in order to carry on, in one file."""

from pathlib import Path
from typing import Any

import jax
import msgspec
import numpy as np

from qwell.config import BASE_VALUES, last_name, settings_table
from qwell.envs.sources import is_matrix
from qwell.errors import InputError
from qwell.loops.judge import Verdict
from qwell.loops.training import Record, Training
from qwell.replay.frames import FrameStore
from qwell.replay.ring import Ring
from qwell.storage import tensors

# Settings that may differ from those that the checkpoint was made with.
FREE_SETTINGS = {"steps", "episodes", "stop_at", "workers", "checkpoint_every"}
FREE_SETTINGS |= {"tensorboard"}
CODE_SETTINGS = {"network", "optimizer", "loss", "features", "env", "eval_env"}  # may be renamed

NEW_ARRAYS = {"state.scales.rewards", "state.scales.typical_reward"}
NEW_ARRAYS |= {"state.barred", "state.terminal", "state.parameters.needs_mask"}
CHAMPION, COUNTS = "champion.", "counts."


def _trees(training: Training) -> dict[str, Any]:
    world, unfinished = training.loop.world, training.unfinished
    return {"state": training.state, "world": world, "unfinished": unfinished}


def _name(path: Any) -> str:
    return jax.tree_util.keystr(path, simple=True, separator=".")


def _under(prefix: str, arrays: dict[str, Any]) -> dict[str, Any]:
    return {k.removeprefix(prefix): np.array(v) for k, v in arrays.items() if k.startswith(prefix)}


def _written_part(node: Any) -> Any:
    if isinstance(node, FrameStore):
        written = int(np.asarray(node.written))
        return node._replace(parts=tuple(np.asarray(part)[:written] for part in node.parts))
    if not isinstance(node, Ring):
        return node
    filled = int(np.asarray(node.filled))
    return node._replace(steps=jax.tree.map(lambda x: np.asarray(x)[:filled], node.steps))


def save_checkpoint(training: Training, path: Path) -> None:
    trees = jax.tree.map(
        _written_part, _trees(training), is_leaf=lambda x: isinstance(x, Ring | FrameStore)
    )
    arrays = {_name(key): leaf for key, leaf in jax.tree.leaves_with_path(trees)}
    arrays |= {CHAMPION + name: value for name, value in (training.judge.champion or {}).items()}
    if training.planner:
        arrays |= {COUNTS + name: value for name, value in training.planner.counts.arrays.items()}
    record = {
        "settings": training.config.as_table(),
        "layout": training.task.layout.describe(),
        "random": training.rng.bit_generator.state,
        "record": msgspec.to_builtins(training.record),
        "verdict": msgspec.to_builtins(training.judge.verdict),
    }
    path.parent.mkdir(exist_ok=True)
    tensors.write(path, "checkpoint", arrays, record)


def _renamed(setting: str, *names: Any) -> bool:
    """Whether two names may be of the same code. A loss leaves no other trace of being another."""
    if setting not in CODE_SETTINGS or not all(":" in x or is_matrix(x) for x in map(str, names)):
        return False
    ends = {last_name(name) for name in names}
    vague = ends & {"partial", "<lambda"} or sum("{" in name for name in names) == 1
    return setting != "loss" or len(ends) == 1 or bool(vague)


def _added_by_format_3(arrays: dict[str, Any], shapes: Any) -> dict[str, Any]:
    """What an older checkpoint lacks, with values that keep a network's units as they were."""
    names = {_name(key): leaf for key, leaf in jax.tree.leaves_with_path(shapes)}
    added = {
        name: np.zeros(names[name].shape, names[name].dtype) for name in NEW_ARRAYS & names.keys()
    }
    if (largest := arrays.get("state.scales.reward")) is not None:
        added["state.scales.record_reward"] = largest.copy()
        added["state.scales.value"] = np.array(arrays["state.parameters.units"][0])
    return added


def load_checkpoint(training: Training, path: Path) -> None:
    """Put a saved run into a `Training` that has just been made."""
    shapes = jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype), _trees(training))
    training.state = None  # there may be no room for two replays
    arrays, record = tensors.read(path, "checkpoint")
    now, then = training.config.as_table(), record["settings"]
    # A setting newer than the checkpoint was then what its default is now.
    then = settings_table({name: BASE_VALUES[name] for name in now}) | then
    # Formats 1 and 2 also list settings that had no effect.
    then = {name: value for name, value in then.items() if training.config.uses(name)}
    for name in sorted((then.keys() | now.keys()) - FREE_SETTINGS):
        if now.get(name) != then.get(name) and not _renamed(name, now.get(name), then.get(name)):
            raise InputError(
                f"This run now has {name}={now.get(name)}, but the checkpoint was made with "
                f"{then.get(name)}. Put it back, or start a new run."
            )
    if record["layout"] != training.task.layout.describe():
        raise InputError(f"The environment's spaces are not those in {path}. Give the same one.")

    if "rewards" not in record["record"]:  # which format 3 added too
        arrays = _added_by_format_3(arrays, shapes) | arrays

    def restore(key: Any, fresh: Any) -> Any:
        saved = arrays.pop(name := _name(key), None)
        part = name.startswith(
            ("state.memory.ring.steps", "state.latest.steps", "state.frames.parts")
        )
        if saved is None or saved.shape[part:] != fresh.shape[part:]:
            raise InputError(
                f"{name} in {path} does not fit this run. Give the same environment and code as "
                "in training."
            )
        if saved.shape == fresh.shape:
            return saved
        whole = np.zeros(fresh.shape, fresh.dtype)
        whole[: len(saved)] = saved
        return whole

    trees = jax.tree.map_with_path(restore, shapes)
    training.state, training.loop.world = jax.device_put(
        (trees["state"], trees["world"]), training.device
    )
    training.unfinished = trees["unfinished"]
    training.rng.bit_generator.state = record["random"]
    training.record = msgspec.convert(record["record"], Record)
    training.judge.verdict = msgspec.convert(record["verdict"], Verdict)
    training.judge.champion = _under(CHAMPION, arrays) or None
    if training.planner:
        training.planner.counts.known = _under(COUNTS, arrays)
    if training.loop.world is None:  # a Python environment's state cannot be saved
        training.restart_episodes()
