import numpy as np

import qwell
from qwell.presets import PRESETS


def test_list_names_every_preset_and_built_in_environment(cli):
    listed = cli("list --json").json
    assert (list(listed["algorithms"]), len(listed["environments"])) == (list(PRESETS), 7)


def test_a_saved_table_is_scored_and_exported(cli):
    qwell.solve("qwell/Corridor-v0", out="run")
    assert cli("eval run --episodes 3 --json").json["episodes"] == 3
    assert cli("export run --to q.csv --json").json == {"file": "q.csv"}
    assert np.allclose(qwell.load("q.csv").q_table()[1], qwell.load("run").q_table()[1])
