"""Algorithms that are given as objects."""

import dataclasses
import tomllib
from dataclasses import dataclass
from pathlib import Path

import optax
import pytest
from config.helpers import resolved
from probes import (
    Fork,
    training_of,
)

import qwell
from qwell import algorithms, parts, presets
from qwell.parts.declaring import parts_of
from qwell.presets import PRESETS
from qwell.presets.translation import FITTED, build_algorithm, settings_of


def built(algo, env=Fork, **settings):
    return build_algorithm(resolved(env, algo=algo, max_episode_steps=4, **settings))


def kinds(algorithm):
    return [type(part) for part in parts_of(algorithm)]


def stated():
    """Fitting would change each of these in a preset that had a budget of 3,000 steps."""
    return algorithms.QLearning(
        network=parts.Network(parts.MLP((8,)), head=parts.Dueling(hidden=(4,))),
        target=parts.NStep(3, double=True),
        target_network=parts.TargetNetwork(every=7),
        exploration=parts.EpsilonGreedy(start=0.5, end=0.25, steps=2900),
        replay=parts.Prioritized(size=900, exponent=0.7),
        optimizer=parts.RMSProp(0.02),
        gamma=0.8,
        envs=16,
        rollout=3,
        warmup=1500,
        average_over=2000,
    )


@pytest.mark.parametrize("algo", [name for name in PRESETS if name != "auto"])
def test_a_preset_has_the_same_parts_as_an_object_and_by_name(algo):
    made = getattr(presets, algo.replace("-", "_"))()
    by_name, as_object = built(algo), built(made)
    assert kinds(made) == kinds(as_object) == kinds(by_name)
    assert getattr(made, "network", None) == getattr(by_name, "network", None)
    ours, theirs = settings_of(as_object), settings_of(by_name)
    assert {name for name in ours if ours[name] != theirs[name]} <= FITTED


@pytest.mark.parametrize("form", [stated(), stated, "own.py:make"])
def test_what_an_object_states_is_obeyed(form):
    Path("own.py").write_text("from presets.test_translation import stated as make")
    algorithm = built(form, steps=3000)
    assert algorithm == stated()
    assert settings_of(algorithm) == settings_of(stated())


def test_only_a_size_that_is_left_at_its_own_default_is_fitted():
    assert built(algorithms.QLearning(), steps=3000).warmup == 300
    assert built(algorithms.TemporalDifference(warmup=2000), steps=3000).warmup == 2000


def test_what_an_object_states_is_refused_where_it_cannot_be_obeyed():
    with pytest.raises(qwell.InputError, match="warmup=1500 leaves none"):
        built(stated, steps=1000)
    with pytest.raises(qwell.InputError, match="envs=16 is impossible"):
        built(stated, Fork())


def test_keywords_go_over_an_objects_fields():
    changes = {"gamma": 0.5, "n_step": 1, "learning_rate": 0.1, "envs": 20, "double": False}
    assert settings_of(built(stated, **changes)) == settings_of(stated()) | changes


@pytest.mark.parametrize(
    ("algo", "name", "value"),
    [
        (stated, "prioritized", False),
        (stated, "dueling", False),
        (stated, "noisy", True),
        (stated, "hidden", [64, 64]),
        (stated, "distribution", "quantile"),
        (stated, "optimizer", "adam"),
        (stated, "trace_decay", 0.5),
        (stated, "curiosity", 0.1),
        (presets.pqn, "trace_decay", None),
        (presets.ngu, "curiosity", 0),
        (presets.q_learning, "replay", True),
        (algorithms.QLearning(optimizer=optax.adam(0.1)), "learning_rate", 0.5),
    ],
)
def test_a_keyword_that_would_swap_a_part_is_refused_by_name(algo, name, value):
    with pytest.raises(qwell.InputError, match=f"{name} is decided by the parts"):
        built(algo, **{name: value})


def test_something_that_is_no_algorithm_is_refused():
    with pytest.raises(qwell.InputError, match="algo must be a preset's name"):
        built(parts.NStep)


def test_a_run_records_its_object_and_needs_it_again_only_to_go_on():
    agent = qwell.train("CartPole-v1", algo=small_dqn, steps=2000, out="run", report=False)
    recorded = tomllib.loads(Path("run/config.toml").read_text())
    assert recorded["algo"] == "<presets.test_translation:small_dqn>"
    assert (recorded["hidden"], recorded["target_every"]) == ([8], 800)
    for loaded in (qwell.load("run"), qwell.load("run", algo=small_dqn)):
        assert (loaded.q_values([0, 0, 0, 0]) == agent.q_values([0, 0, 0, 0])).all()
    with pytest.raises(qwell.InputError, match="uses its own algo"):
        qwell.resume("run", steps=3000)
    assert qwell.resume("run", algo=small_dqn, steps=3000, report=False).steps == 3000


def small_dqn():
    network, replay = parts.Network(parts.MLP((8,))), parts.Uniform(5000)
    return dataclasses.replace(presets.dqn(), network=network, replay=replay, batch_size=16, envs=4)


def test_settings_leave_a_users_own_fields_alone_and_obey_redeclared_defaults():
    @dataclass(frozen=True)
    class Mixed(parts.NStep):
        short: parts.NStep = parts.NStep(1)  # noqa: RUF009
        long: parts.NStep = parts.NStep(5, double=True)  # noqa: RUF009

    @dataclass(frozen=True, kw_only=True)
    class Eager(qwell.algorithms.QLearning):
        gamma: float = 0.5
        train_every: float = 2.0

    training = training_of("CartPole-v1", algo=Eager(target=Mixed(n=2)))
    assert training.algorithm.target == Mixed(n=2)
    assert (training.config.gamma, training.config.train_every) == (0.5, 2)


def test_a_tuning_searches_only_what_an_object_leaves_open():
    from qwell.studies.search import search_space

    space = search_space(training_of("CartPole-v1", algo=qwell.presets.dqn()).config, ())
    assert "learning_rate" in space
    assert "hidden" not in space
