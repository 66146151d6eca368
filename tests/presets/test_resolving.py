import pytest
from probes import config_of

from qwell.presets import PRESETS
from qwell.presets.traits import Traits


@pytest.mark.parametrize("algo", PRESETS)
def test_resolved_settings_resolve_to_themselves(algo):
    config = config_of(algo=algo, steps=7000)
    assert config_of(**config.as_table()) == config


@pytest.mark.parametrize(
    ("traits", "settings", "learner"),
    [
        (Traits(30, table_cells=10_000), {}, "counts"),
        (Traits(30, table_cells=10_001), {}, "network"),
        (Traits(30, table_cells=10_001, compilable=True), {}, "counts"),
        (Traits(30, table_cells=64), {"learning_rate": 0.1}, "linear"),
        (Traits(30, table_cells=64), {"batch_size": 8}, "network"),
        (Traits(30), {"features": "tiles"}, "linear"),
    ],
)
def test_auto_chooses_a_learner_that_suits_the_task_and_the_settings(traits, settings, learner):
    assert config_of(traits, **settings).learner == learner
