"""Studies whose variants bring their own loss, features or settings file."""

import csv
import re
from functools import partial
from pathlib import Path

import pytest
from report_helpers import (
    CORRIDOR,
)

import qwell
from qwell.studies.variants import parse_variants

LOSSES = """
def squared(predictions, targets, scale=1.0):
    return scale * (predictions - targets) ** 2

def plain(predictions, targets):
    return abs(predictions - targets)
"""


@pytest.mark.usefixtures("one_core")
def test_a_new_loss_is_ablated_and_cannot_be_swapped_in_mid_run(cli):
    Path("own.py").write_text(LOSSES)
    plain = (
        "--algo dqn --no-replay --no-target-network --hidden 4 --steps 200 --seeds 1 --out study"
    )
    found = cli(f"ablate {CORRIDOR} --loss own.py:squared {plain} --json").json
    assert [each["name"] for each in found["variants"]] == ["dqn", "built-in loss"]
    assert 'loss = "huber"' in Path("study/built-in-loss/seed-0/config.toml").read_text()
    refused = cli("resume study/dqn/seed-0 --steps 400 --loss own.py:plain")
    assert "made with <own.py:squared>" in refused.err


@pytest.mark.usefixtures("one_core")
def test_variants_are_named_on_the_command_line_and_their_numbers_exported(cli):
    Path("-slow.toml").write_text("algo = 'q-learning'\nlearning_rate = 0.1\nsteps = 5")
    words = f"compare {CORRIDOR} --steps 1000 --seeds 1 --out study --json --algos"
    found = cli(words, "q-learning,gamma=0.5", "./-slow.toml").json
    assert qwell.load("study/q-learning-gamma-0-5/seed-0").origin.gamma == 0.5
    assert cli("report study --json").json["variants"] == found["variants"]
    assert cli("export study --to study.csv").status == 0
    rows = list(csv.DictReader(Path("study.csv").read_text().splitlines()))
    finals = {row["variant"]: [float(row["final_return"])] for row in rows}
    assert list(finals) == ["q-learning,gamma=0.5", "'-slow"]
    assert list(finals.values()) == [each["scores"] for each in found["variants"]]
    expected = {"algo": "dqn", "hidden": (8, 8), "n_step": 3}
    assert [*parse_variants(["dqn,hidden=8,8, n-step = 3"]).values()] == [expected]
    assert list(parse_variants(["a/x.toml", "b/x.toml", "y.toml"])) == ["a/x.toml", "b/x.toml", "y"]


@pytest.mark.usefixtures("one_core")
def test_a_study_knows_a_partial_function_by_its_arguments():
    def features(state, scale):
        return [scale * state, 1]

    def study(scale):
        variants = {"own": {"features": partial(features, scale=scale)}, "table": {}}
        qwell.compare(CORRIDOR, variants, 1, algo="lspi", steps=200, out="study")

    study(0.5)
    with pytest.raises(qwell.InputError, match="Give the same"):
        study(1.5)
    plan = Path("study/study.json")  # as 0.2.0 wrote it
    plan.write_text(re.sub('"<.*}>"', '"<functools:partial>"', plan.read_text()))
    study(0.5)
