"""The learner that a config asks for."""

from qwell.config import Config
from qwell.envs.rows import Layout
from qwell.errors import InputError
from qwell.learners import Learner
from qwell.learners.deep import DeepLearner
from qwell.models.network import input_width

MOST_INPUTS = 100_000


def build_learner(config: Config, layout: Layout) -> Learner:
    categories = layout.observations.categories
    if (inputs := input_width(categories)) > MOST_INPUTS:
        raise InputError(
            f"The observation makes {inputs:,} network inputs, and the limit is {MOST_INPUTS:,}. "
            "Describe the state by a few numbers, or shrink the picture."
        )
    return DeepLearner.build(config, categories, layout.actions.count)
