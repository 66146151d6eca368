"""From an algorithm's name and a task's traits to a whole config."""

from qwell.presets.fitting import ineffective, learner_for, resolve
from qwell.presets.named import PRESETS
from qwell.presets.pixels import screen
from qwell.presets.traits import Traits

__all__ = ["PRESETS", "Traits", "ineffective", "learner_for", "resolve", "screen"]
