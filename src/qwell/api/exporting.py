"""An agent in a form that other programs read."""

import os
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from gymnasium import spaces

from qwell import policies
from qwell.agent import Agent, load
from qwell.envs.observations import MASK_KEY
from qwell.errors import InputError, import_extra
from qwell.storage.table_file import write_table
from qwell.storage.tensors import FORMAT_VERSION, replace_file
from qwell.types import Array

OUTPUTS = ["q_values", "action"]


def export(agent: Agent | str | os.PathLike[str], to: str | os.PathLike[str]) -> None:
    """Write an agent as `.onnx`, preprocessing included, or a table as `.csv`."""
    agent, path = agent if isinstance(agent, Agent) else load(agent), Path(to)
    writers = {".onnx": _write_onnx, ".csv": _write_csv}
    if path.suffix.lower() not in writers:
        raise InputError(f"Qwell exports to .onnx, or a table to .csv, and {path} is neither.")
    path.parent.mkdir(parents=True, exist_ok=True)
    writers[path.suffix.lower()](agent, path)


def _write_csv(agent: Agent, path: Path) -> None:
    if getattr(agent.q, "basis_name", None) not in ("table", "grid"):
        raise InputError("Only a table can be written as CSV. Export this agent to .onnx.")
    layout, parameters = agent.layout, jax.device_get(agent.parameters)
    cells = np.indices(agent.q.bins).reshape(layout.width, -1).T
    states = (
        parameters["corner"] + (cells + 0.5) / parameters["density"] + layout.observations.start
    )
    write_table(path, states, parameters["weights"].mean(0), layout.actions.first)


def _inputs(agent: Agent) -> dict[str, tuple[int, ...]]:
    """Each input's name and the shape of one sample."""
    seen = agent.layout.observations
    if isinstance(seen.space, spaces.Dict):
        shapes = {".".join(map(str, field.path)): field.space.shape for field in seen.fields}
        shapes = {f"observation.{key}" if key in OUTPUTS else key: v for key, v in shapes.items()}
    else:
        shape = seen.space.shape
        shapes = {"observation": (seen.width,) if shape is None else shape}
    return shapes | ({MASK_KEY: (agent.layout.actions.count,)} if agent.layout.masked else {})


def _write_onnx(agent: Agent, path: Path) -> None:
    layout, parameters, shapes = agent.layout, agent.parameters, _inputs(agent)
    if layout.observations.function:
        raise InputError(
            "This agent's features are a Python function, which ONNX cannot hold. Train with "
            "built-in features, or ship the agent file with the function."
        )
    import_extra("onnx", "onnx", "Exporting to ONNX")
    from qwell.storage.onnx_graph import to_onnx

    start, elements = layout.observations.start.astype(np.float32), layout.actions.elements

    def answer(*inputs: Array) -> tuple[Array, Array]:
        fields, mask = (inputs[:-1], inputs[-1] > 0) if layout.masked else (inputs, None)
        flat = [field.reshape(field.shape[0], int(np.prod(field.shape[1:]))) for field in fields]
        values = policies.legal(agent.q(parameters, jnp.concatenate(flat, 1) - start), mask)
        return values, jnp.asarray(elements)[values.argmax(-1)]

    defaults = {MASK_KEY: np.ones(layout.actions.count, np.float32)} if layout.masked else {}
    model = to_onnx(answer, shapes, OUTPUTS, defaults)
    model.metadata_props.add(key="qwell_format_version", value=str(FORMAT_VERSION))
    replace_file(path, lambda file: file.write_bytes(model.SerializeToString()))
