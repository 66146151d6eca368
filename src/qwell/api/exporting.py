"""An agent in a form that other programs read."""

import json
import math
import os
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from gymnasium import spaces

from qwell.agent import Agent, load
from qwell.agent.programs import recall
from qwell.config import storable
from qwell.envs.layout.observations import LARGEST_NUMBER, MASK_KEY, Field, Observations
from qwell.envs.layout.offsets import LARGE
from qwell.errors import InputError, import_extra
from qwell.models import mind as minds
from qwell.report.pages import destination
from qwell.storage.outputs import ONNX_MODEL, Q_TABLE
from qwell.storage.run_folder import STUDY_FILE
from qwell.storage.table_file import write_table
from qwell.storage.tensors import FORMAT_VERSION
from qwell.studies.folder import read_study
from qwell.types import Array

OUTPUTS = ["q_values", "action", "next_state"]
NO_MASK = -1  # in each place of a mask that was left out


def export(agent: Agent | str | os.PathLike[str], to: str | os.PathLike[str]) -> None:
    """Write an agent as `.onnx`, preprocessing included, or a table or a study as `.csv`."""
    path, kind = Path(to), Path(to).suffix.lower()
    if kind not in (".onnx", ".csv"):
        raise InputError(f"Qwell exports to .onnx, or a table to .csv, and {path} is neither.")
    if not isinstance(agent, Agent) and (Path(agent) / STUDY_FILE).is_file():
        return read_study(Path(agent)).write(destination(path, ".csv"))
    agent = agent if isinstance(agent, Agent) else load(agent)
    if kind == ".csv" and not agent.is_table:
        raise InputError("Only a table can be written as CSV. Export this agent to .onnx.")
    (Q_TABLE if kind == ".csv" else ONNX_MODEL).require_writable(path)
    if kind == ".csv":
        return _write_csv(agent, path)
    _write_onnx(agent, path)


def _write_csv(agent: Agent, path: Path) -> None:
    (states, values), seen = agent.q_table(), agent.layout.observations
    rows = states - seen.start
    needs_mask = np.full(len(rows), agent.layout.masked)
    if agent.known_masks:
        needs_mask = ~agent.known_masks.at(rows).any(-1)
    # A log's spaces are unbounded, though its table has a row for each whole number.
    is_grid = not seen.whole.all() and agent.origin.columns is None
    states = np.char.mod("%.9g", rows).astype(float) + seen.start  # without float32's noise
    write_table(path, states, values, agent.layout.actions.first, needs_mask, is_grid)


def onnx_inputs(agent: Agent) -> dict[str, tuple[int, ...]]:
    """Each input's name and the shape of one sample."""
    shapes = {name: start.shape for name, start in _observation_inputs(agent).items()}
    return shapes | {name: row.shape for name, row in _other_inputs(agent).items()}


def onnx_input_types(agent: Agent) -> dict[str, str]:
    inputs = _observation_inputs(agent) | _other_inputs(agent)
    return {name: row.dtype.name for name, row in inputs.items()}


def _observation_inputs(agent: Agent) -> dict[str, Array]:
    """What is subtracted from each, in the input's own shape and type."""
    seen = agent.layout.observations
    starts = [_start_of(field, seen) for field in seen.fields]
    if isinstance(seen.space, spaces.Tuple):
        return {"observation": np.concatenate([start.ravel() for start in starts])}
    if not isinstance(seen.space, spaces.Dict):
        return {"observation": starts[0]}
    taken = {*OUTPUTS[:2], *_other_inputs(agent), *OUTPUTS[2:] * minds.remembers(agent.q)}
    keys = (".".join(map(str, field.path)) for field in seen.fields)
    names = [f"observation.{key}" if key in taken else key for key in keys]
    return dict(zip(names, starts, strict=True))


def _start_of(field: Field, seen: Observations) -> Array:
    """Large values come as float64, since float32 would have merged them on the way in."""
    if field.shrink:
        return np.zeros(field.space.shape, np.float32)
    start = seen.start[field.columns].reshape(field.space.shape)
    is_large = (np.abs(start) >= LARGE) | ((start != 0) & ~seen.whole[field.columns].all())
    # An environment may give more digits than its space declares.
    is_float32 = field.space.dtype == np.float32 and (start == start.astype(np.float32)).all()
    return start.astype(np.float64 if is_large.any() and not is_float32 else np.float32)


def _other_inputs(agent: Agent) -> dict[str, Array]:
    """Each with the row that stands for it, if it may be left out."""
    inputs: dict[str, Any] = {}
    if agent.layout.masked:
        inputs[MASK_KEY] = np.full(agent.layout.actions.count, NO_MASK)
    if minds.remembers(agent.q):
        inputs["state"] = minds.blank(agent.q, 1)[0]
    if "rewards" in agent.parameters:
        inputs["reward"] = agent.usual_reward[0]
    return {name: np.array(row, np.float32) for name, row in inputs.items()}


def _flat(batch: Array) -> Array:
    return batch.reshape(len(batch), math.prod(batch.shape[1:]))


def _answer(agent: Agent, unshrunk: Array, others: dict[str, Array]) -> list[Array]:
    """The model's outputs. They are visibly invalid for a row that `act` would refuse."""
    seen = agent.layout.observations
    valid = ~seen.refuses(unshrunk)
    # Garbage could be an index out of range, which would fail the whole batch.
    rows = jnp.where(valid[:, None], seen.shrunk(unshrunk), 0)
    mask, mind = others.get(MASK_KEY), others.get("state")
    if mask is not None:
        if known := agent.known_masks:
            usual = known.grid(jax.tree.map(jnp.asarray, known.parameters), rows)
            mask = jnp.where(mask == NO_MASK, usual, mask)
        valid &= ((mask == 0) | (mask == 1)).all(1)
        mask = mask > 0
    if "reward" in others:
        mind = minds.after_outcome(mind, others["reward"])
    if mind is not None:
        valid &= (abs(mind) < LARGEST_NUMBER).all(1)
    values, mind = recall(agent.q, agent.parameters, rows, mask, mind)
    valid &= (values > -np.inf).any(1) & ~jnp.isnan(values).any(1)
    choice = jnp.where(valid, values.argmax(-1), agent.layout.actions.count)
    answers = [jnp.where(valid[:, None], values, np.nan), _actions_and_invalid(agent)[choice]]
    return answers if mind is None else [*answers, jnp.where(valid[:, None], mind, np.nan)]


def _actions_and_invalid(agent: Agent) -> Array:
    """Every action in 32 bits, and then one that is outside the space."""
    elements = agent.layout.actions.elements
    dtype: Any = np.float32 if elements.dtype.kind == "f" else np.int32
    invalid = np.nan if dtype is np.float32 else min(int(elements.min()), 0) - 1
    last = np.full((1, *elements.shape[1:]), invalid, dtype)
    return jnp.asarray(np.concatenate([elements.astype(dtype), last]))


def _write_onnx(agent: Agent, path: Path) -> None:
    seen = agent.layout.observations
    if seen.function:
        raise InputError(
            "This agent's features are a Python function, which ONNX cannot hold. Train with "
            "built-in features, or ship the agent file with the function."
        )
    import_extra("onnx", "onnx", "Exporting to ONNX")
    from qwell.storage.onnx_graph import to_onnx

    starts, others = _observation_inputs(agent), _other_inputs(agent)

    def answer(*inputs: Array) -> list[Array]:
        unshrunk = jnp.concatenate([_flat(each) for each in inputs[: len(starts)]], 1)
        return _answer(agent, unshrunk, dict(zip(others, inputs[len(starts) :], strict=True)))

    defaults = {name: row for name, row in others.items() if name != MASK_KEY or agent.known_masks}
    offsets = {name: start for name, start in starts.items() if start.any()}
    outputs = OUTPUTS[: 2 + ("state" in others)]
    model = to_onnx(answer, onnx_inputs(agent), outputs, defaults, offsets)
    model.metadata_props.add(key="qwell_format_version", value=str(FORMAT_VERSION))
    if seen.pictures:  # which may have been through Atari's preprocessing
        origin = {"env": agent.origin.env, "env_args": storable(agent.origin.env_args)}
        model.metadata_props.add(key="qwell_environment", value=json.dumps(origin))
    with ONNX_MODEL.writing(path) as file:
        file.write_bytes(model.SerializeToString())
