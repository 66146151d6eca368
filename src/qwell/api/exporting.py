"""An agent in a form that other programs read."""

import os
from pathlib import Path
from typing import Any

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

OPSET = 21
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
    cumsum = jnp.cumsum
    converter = import_extra("jax2onnx", "onnx", "Exporting to ONNX")
    onnx = import_extra("onnx", "onnx", "Exporting to ONNX")
    start, elements = layout.observations.start.astype(np.float32), layout.actions.elements

    def answer(*inputs: Array) -> tuple[Array, Array]:
        fields, mask = (inputs[:-1], inputs[-1] > 0) if layout.masked else (inputs, None)
        flat = [field.reshape(field.shape[0], int(np.prod(field.shape[1:]))) for field in fields]
        values = policies.legal(agent.q(parameters, jnp.concatenate(flat, 1) - start), mask)
        return values, jnp.asarray(elements)[values.argmax(-1)]

    batches = [("batch", *shape) for shape in shapes.values()]
    names: dict[str, Any] = {"input_names": list(shapes), "output_names": OUTPUTS}
    try:
        model = converter.to_onnx(answer, batches, model_name="qwell", opset=OPSET, **names)
    except NotImplementedError as error:
        raise InputError(f"This agent uses an operation that ONNX export lacks: {error}") from error
    finally:
        jnp.cumsum = cumsum  # jax2onnx leaves a narrower one of its own in the user's JAX
    if layout.masked:  # an input that has an initializer may be left out
        everything = np.ones((1, layout.actions.count), np.float32)
        model.graph.initializer.append(onnx.numpy_helper.from_array(everything, MASK_KEY))
        model.graph.input[-1].type.tensor_type.shape.dim[0].dim_param = "masks"
    onnx.helper.set_model_props(model, {"qwell_format_version": str(FORMAT_VERSION)})
    replace_file(path, lambda file: file.write_bytes(model.SerializeToString()))
