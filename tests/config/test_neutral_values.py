"""The value that a setting already has changes nothing, and None unsets or switches off."""

from pathlib import Path

import numpy as np
import pytest
from gymnasium import spaces
from probes import config_of

from config.helpers import RUNS, Walk, resolved
from qwell.cli.flags import settings_in
from qwell.cli.parser import parse
from qwell.presets.traits import Traits
from qwell.storage.settings_file import write_settings
from qwell.studies.variants import parse_variants

TASKS = {
    "numbers": Traits(100),
    "table": Traits(30, table_cells=64, single_index=True, compilable=True, compiled=True),
    "large steps": Traits(100_000, fixed_num_envs=1, longest_episode=lambda: 40),
    "board": Traits(800, frame_step_bytes=150, image_side=10),
    "atari": Traits(9000, image_side=42, atari=True, longest_episode=lambda: 27_000),
}


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("budget", [{}, {"steps": 3000}])
def test_the_value_that_a_setting_already_has_changes_nothing(task, budget):
    for run in RUNS:
        if task in ("board", "atari") and "network" in run:
            continue
        given = run | budget
        config = config_of(TASKS[task], **given)
        table = config.as_table() | run
        for name, value in table.items():
            assert config_of(TASKS[task], **given | {name: value}) == config, (run, name)
        assert config_of(TASKS[task], **table) == config, run


@pytest.mark.parametrize(
    "absent", [{"frame_stack": 1}, {"noisy": False}, {"overlap": False}, {"clip_norm": None}]
)
def test_saying_that_a_table_lacks_a_networks_part_leaves_it_a_table(absent):
    for algo in ("auto", "sarsa"):
        assert resolved("FrozenLake-v1", algo=algo, **absent) == resolved(
            "FrozenLake-v1", algo=algo
        )
    assert resolved("FrozenLake-v1", learning_rate=0.1, **absent).learner == "linear"
    assert resolved("FrozenLake-v1", hidden=[64, 64], **absent).learner == "network"


def test_leaving_the_twin_out_leaves_the_learner_as_it_was():
    config = resolved("qwell/HeatPump-v0", twin=False)
    assert (config.learner, config.twin) == ("counts", False)


def test_the_convolutions_that_a_run_already_has_keep_its_pictures():
    class Camera(Walk):
        observation_space = spaces.Box(0, 255, (96, 96), np.uint8)

        def reset(self, *, seed=None, options=None):
            return np.zeros((96, 96), np.uint8), {}

    for algo in ("auto", "dqn", "r2d2"):
        given = {"algo": algo, "max_episode_steps": 5}
        config = resolved(Camera, **given)
        assert resolved(Camera, **given, convolutions=config.convolutions) == config


@pytest.mark.parametrize(
    ("algo", "name"), [("pqn", "clip_norm"), ("pqn", "trace_decay"), ("agent57", "trace_decay")]
)
def test_none_switches_off_a_presets_value_however_it_is_given(algo, name):
    base = {"algo": algo, "max_episode_steps": 5}
    config = resolved(**base, **{name: None})
    assert getattr(resolved(**base), name)
    assert getattr(config, name) is None
    flags = settings_in(parse(["train", f"--{name.replace('_', '-')}", "none"]))
    (variant,) = parse_variants([f"{algo},{name}=None"]).values()
    assert resolved(**base | flags) == resolved(**base | variant) == config
    write_settings(file := Path("config.toml"), config.as_table())
    assert resolved(file=file).as_table() == config.as_table()
    write_settings(file, resolved(**base).as_table())
    assert getattr(resolved(file=file, **{name: None}), name) is None


def test_none_leaves_any_other_setting_unset():
    unset = dict.fromkeys(("steps", "seed", "gamma", "double", "network", "epsilon_steps"))
    assert resolved(algo="double-dqn", **unset) == resolved(algo="double-dqn")
