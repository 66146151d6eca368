"""Value-based reinforcement learning that needs no tuning."""

import gc
import importlib
import sys
from types import ModuleType
from typing import TYPE_CHECKING, Any

from qwell.envs import builtin
from qwell.errors import InputError, RunError

if TYPE_CHECKING:
    from qwell.agent import Agent
    from qwell.api.checking import check
    from qwell.api.comparing import ablate, compare
    from qwell.api.evaluation import environment, evaluate
    from qwell.api.exporting import export
    from qwell.api.fitting import fit
    from qwell.api.loading import load
    from qwell.api.online import Learner
    from qwell.api.prediction import predict
    from qwell.api.reporting import write_report
    from qwell.api.solving import solve
    from qwell.api.tracing import trace
    from qwell.api.training import resume, train
    from qwell.api.tuning import tune
    from qwell.api.watching import watch
    from qwell.engine.session import Progress
    from qwell.score import Score

__version__ = "0.4.0"

builtin.register()

__all__ = [
    "Agent",
    "InputError",
    "Learner",
    "Progress",
    "RunError",
    "Score",
    "ablate",
    "check",
    "compare",
    "environment",
    "evaluate",
    "export",
    "fit",
    "load",
    "predict",
    "resume",
    "solve",
    "trace",
    "train",
    "tune",
    "watch",
    "write_report",
]

# Imported on first use, so that `qwell --help` and worker processes never wait for JAX.
_HOMES = {
    "Agent": "agent",
    "Learner": "api.online",
    "Progress": "engine.session",
    "Score": "score",
    "ablate": "api.comparing",
    "check": "api.checking",
    "compare": "api.comparing",
    "environment": "api.evaluation",
    "evaluate": "api.evaluation",
    "export": "api.exporting",
    "fit": "api.fitting",
    "load": "api.loading",
    "predict": "api.prediction",
    "resume": "api.training",
    "solve": "api.solving",
    "trace": "api.tracing",
    "train": "api.training",
    "tune": "api.tuning",
    "watch": "api.watching",
    "write_report": "api.reporting",
}


def _import(module: str) -> ModuleType:
    """JAX's import makes many objects that never die, and collecting them is slow."""
    if "jax" in sys.modules or not gc.isenabled():
        return importlib.import_module(module)
    gc.disable()
    try:
        return importlib.import_module(module)
    finally:
        if not gc.get_freeze_count():  # or the user's own would be thawed too
            gc.freeze()
            gc.unfreeze()  # which leaves them in the oldest generation
        gc.enable()


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'qwell' has no attribute {name!r}")
    return getattr(_import(f"qwell.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
