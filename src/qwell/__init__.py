"""Value-based reinforcement learning that needs no tuning."""

import importlib
from typing import TYPE_CHECKING, Any

from qwell.envs import builtin
from qwell.errors import InputError

if TYPE_CHECKING:
    from qwell.agent import Agent, load
    from qwell.api.evaluation import evaluate
    from qwell.api.session import Progress
    from qwell.api.training import resume, train
    from qwell.score import Score

__version__ = "0.1.0"

builtin.register()

__all__ = ["Agent", "InputError", "Progress", "Score", "evaluate", "load", "resume", "train"]

# Imported on first use, so that `qwell --help` and worker processes never wait for JAX.
_HOMES = {
    "Agent": "agent",
    "Progress": "api.session",
    "Score": "score",
    "evaluate": "api.evaluation",
    "load": "agent",
    "resume": "api.training",
    "train": "api.training",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'qwell' has no attribute {name!r}")
    return getattr(importlib.import_module(f"qwell.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
