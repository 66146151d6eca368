from probes import config_of

from qwell.presets.traits import Traits


def test_auto_takes_a_larger_table_where_the_task_can_be_compiled():
    assert config_of(Traits(100, table_cells=50_000)).learner == "network"
    assert config_of(Traits(100, table_cells=50_000, compilable=True)).learner == "counts"
