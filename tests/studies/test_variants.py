from pathlib import Path

import pytest
from config.helpers import Walk

import qwell
from qwell.engine.settings import config_for, open_task, settings_of_variants
from qwell.presets.resolving import resolve
from qwell.presets.traits import Traits
from qwell.studies.variants import ablations, parse_variants, variants_of


def test_ablations():
    def of(algo):
        return ablations(resolve({"algo": algo}, Traits(50)))

    assert {"no priorities", "no distribution", "no noise"} < of("rainbow").keys()
    for algo in ("rainbow", "pqn", "auto", "r2d2", "agent57"):
        for changes in of(algo).values():
            resolve({"algo": algo} | changes, Traits(50))
    with pytest.raises(qwell.InputError, match="no part"):
        of("sarsa")


def test_a_shared_setting_goes_to_the_variants_that_it_acts_on():
    shared = {"algo": "rainbow", "priority_exponent": 0.9, "atoms": 11, "replay_size": 5000}
    with open_task(Walk, shared) as task:
        variants = settings_of_variants(task, shared, ablations(config_for(task, shared)))
        configs = {name: config_for(task, settings) for name, settings in variants.items()}
        assert {name for name, each in configs.items() if each.atoms != 11} == {"no distribution"}
        assert not configs["no replay"].prioritized
        unused = settings_of_variants(task, {"atoms": 11}, parse_variants(["dqn", "pqn"]))
        with pytest.raises(qwell.InputError, match="atoms needs"):
            config_for(task, unused["dqn"])


def test_an_ablation_keeps_the_learner_that_the_missing_part_chose():
    shared = {"dueling": True}
    with open_task(Walk, shared) as task:
        variants = settings_of_variants(task, shared, ablations(config_for(task, shared)))
        assert {config_for(task, each).learner for each in variants.values()} == {"network"}


@pytest.mark.parametrize(
    ("variants", "learner"),
    [
        (["dueling=True", "dueling=False"], "network"),
        (["target_network=False", "target_network=True"], "network"),
        (["double=False", "double=True"], "linear"),
        (["n_step=1,gamma=0.9", "n_step=3"], "linear"),
    ],
)
def test_variants_with_and_without_a_part_share_a_learner(variants, learner):
    with open_task("FrozenLake-v1", {}) as task:
        settings = settings_of_variants(task, {}, parse_variants(variants))
        one, other = (config_for(task, each) for each in settings.values())
    assert one.learner == other.learner == learner
    assert one != other


def test_a_variant_that_is_no_mapping_is_its_algo():
    variants = variants_of({"a": "dqn", "b": {"algo": "dqn", "n_step": 3}})
    assert variants == {"a": {"algo": "dqn"}, "b": {"algo": "dqn", "n_step": 3}}


def test_an_algorithm_in_a_file_stays_text():
    assert parse_variants(["mine.py:algo", "mine.py:algo,gamma=0.5"]) == {
        "mine.py:algo": {"algo": "mine.py:algo"},
        "mine.py:algo,gamma=0.5": {"algo": "mine.py:algo", "gamma": 0.5},
    }


def test_a_files_budget_and_seed_give_way_to_the_studys():
    Path("mine.toml").write_text("steps = 5\nseed = 3\ngamma = 0.5\n")
    assert variants_of(["dqn", "mine.toml"])["mine"] == {"gamma": 0.5}


@pytest.mark.parametrize(
    ("algos", "message"),
    [
        (["dqn", object()], "holds only text"),
        (["dqn", "dqn,steps=5"], "steps must be the same for every variant"),
        ({"a b": "dqn", "A-b": "sarsa"}, "differ only in case or punctuation"),
    ],
)
def test_bad_variants_are_refused(algos, message):
    with pytest.raises(qwell.InputError, match=message):
        variants_of(algos)
