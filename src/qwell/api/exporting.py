"""An agent in a form that other programs read."""

import json
import math
import os
from pathlib import Path
from typing import Any

import jax.numpy as jnp
import numpy as np
from gymnasium import spaces

from qwell.agent import Agent, load
from qwell.agent.programs import recall
from qwell.config import storable
from qwell.envs.layout.observations import MASK_KEY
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
        return write_table(path, *agent.q_table(), agent.layout.actions.first)
    _write_onnx(agent, path)


def onnx_inputs(agent: Agent) -> dict[str, tuple[int, ...]]:
    """Each input's name and the shape of one sample."""
    seen = agent.layout.observations
    if isinstance(seen.space, spaces.Dict):
        shapes = {".".join(map(str, field.path)): field.space.shape for field in seen.fields}
        taken = {*OUTPUTS[:2], *_optional(agent), *OUTPUTS[2:] * minds.remembers(agent.q)}
        shapes = {f"observation.{key}" if key in taken else key: v for key, v in shapes.items()}
    else:
        shape = seen.space.shape
        shapes = {"observation": (seen.whole_width,) if shape is None else shape}
    return shapes | {name: row.shape for name, row in _optional(agent).items()}


def _optional(agent: Agent) -> dict[str, Array]:
    """The inputs that may be left out, and what they then are."""
    optional: dict[str, Any] = {}
    if agent.layout.masked:
        optional[MASK_KEY] = np.ones(agent.layout.actions.count)
    if minds.remembers(agent.q):
        optional["state"] = minds.blank(agent.q, 1)[0]
    if "rewards" in agent.parameters:
        optional["reward"] = agent.usual_reward[0]
    return {name: np.array(row, np.float32) for name, row in optional.items()}


def _write_onnx(agent: Agent, path: Path) -> None:
    layout, parameters, shapes = agent.layout, agent.parameters, onnx_inputs(agent)
    if layout.observations.function:
        raise InputError(
            "This agent's features are a Python function, which ONNX cannot hold. Train with "
            "built-in features, or ship the agent file with the function."
        )
    import_extra("onnx", "onnx", "Exporting to ONNX")
    from qwell.storage.onnx_graph import to_onnx

    start, elements = layout.observations.start.astype(np.float32), layout.actions.elements

    defaults, seen = _optional(agent), layout.observations

    def answer(*inputs: Array) -> tuple[Array, ...]:
        given = dict(zip(shapes, inputs, strict=True))
        mask, mind, reward = (
            given.pop(name) if name in defaults else None for name in (MASK_KEY, "state", "reward")
        )
        rows = jnp.concatenate(
            [x.reshape(len(x), math.prod(x.shape[1:])) for x in given.values()], 1
        )
        mind = mind if reward is None else minds.after_outcome(mind, reward)
        values, mind = recall(
            agent.q, parameters, seen.shrunk(rows) - start, None if mask is None else mask > 0, mind
        )
        return values, jnp.asarray(elements)[values.argmax(-1)], *([] if mind is None else [mind])

    model = to_onnx(answer, shapes, OUTPUTS[: 2 + ("state" in defaults)], defaults, {})
    model.metadata_props.add(key="qwell_format_version", value=str(FORMAT_VERSION))
    if seen.pictures:  # which may have been through Atari's preprocessing
        origin = {"env": agent.origin.env, "env_args": storable(agent.origin.env_args)}
        model.metadata_props.add(key="qwell_environment", value=json.dumps(origin))
    with ONNX_MODEL.writing(path) as file:
        file.write_bytes(model.SerializeToString())
