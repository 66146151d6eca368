"""A setting that would have no effect is refused, and is not recorded."""

from functools import partial
from pathlib import Path

import optax
import pytest
from probes import JaxFork

import qwell
from config.helpers import Walk, resolved
from qwell.storage.settings_file import write_settings


@pytest.mark.parametrize(
    ("env", "settings", "message"),
    [
        (Walk, {"algo": "dqn", "atoms": 11}, "atoms needs a categorical or quantile"),
        (Walk, {"algo": "dqn", "priority_exponent": 0.9}, "priority_exponent needs prioritized"),
        (Walk, {"algo": "dqn", "replay": False, "replay_size": 500}, "replay_size needs replay"),
        (Walk, {"optimizer": optax.adam(0.1), "learning_rate": 0.1}, "not an Optax one"),
        (Walk, {"algo": "lspi", "epsilon_end": 0.5}, "learns as it plays"),
        (Walk(), {"workers": 2}, "workers needs a Python environment"),
        (JaxFork, {"workers": 2}, "workers needs a Python environment"),
        ("ALE/Pong-v5", {"workers": 2}, "workers needs a Python environment"),
        ("CartPole-v1", {"overlap": True}, "overlap needs an environment that is stepped"),
    ],
)
def test_a_refusal_says_what_the_setting_needs(env, settings, message):
    if env == "ALE/Pong-v5":
        pytest.importorskip("ale_py")
    with pytest.raises(qwell.InputError, match=message):
        resolved(env, **settings)


def test_workers_serve_the_real_environment_behind_a_twin_or_a_held_out_one():
    assert resolved("CartPole-v1", workers=2).workers == 2
    assert resolved(Walk(), eval_env=Walk, workers=2).workers == 2


def test_a_command_refuses_the_settings_that_it_has_no_use_for():
    Path("log.csv").write_text("episode,obs,action,reward,terminated\n0,0,0,1,0\n0,1,1,0,1\n")
    learner = partial(qwell.Learner, Walk.observation_space, Walk.action_space)
    commands = [
        (partial(qwell.fit, "log.csv"), {"epsilon_end": 0.5, "envs": 3, "steps": 10}),
        (partial(qwell.fit, "log.csv", algo="dqn"), {"replay_size": 500, "atoms": 5}),
        (learner, {"stop_at": 0.0, "warm_start": "log.csv", "workers": 2, "eval_env": Walk}),
        (partial(qwell.predict, Walk), {"epsilon_end": 0.5, "evaluate_every": 10, "seeds": 2}),
        (partial(qwell.trace, Walk), {"warm_start": "log.csv", "tensorboard": True, "atoms": 5}),
        (partial(qwell.trace, Walk, target_network=False), {"target_every": 5}),
        (partial(qwell.check, Walk), {"gamma": 0.5, "steps": 10}),
        (partial(qwell.solve, "FrozenLake-v1"), {"learning_rate": 0.5}),
        (partial(qwell.train, Walk), {"checkpoint_every": 100}),
    ]
    for command, settings in commands:
        for name, value in settings.items():
            with pytest.raises(qwell.InputError, match=name):
                command(**{name: value})


def test_switching_off_a_part_of_a_stored_run_takes_its_settings_along():
    table = resolved(algo="per-dqn", priority_exponent=0.9).as_table()
    write_settings(file := Path("config.toml"), table)
    assert not resolved(file=file, prioritized=False).prioritized
    assert resolved(file=file).priority_exponent == 0.9
    with pytest.raises(qwell.InputError, match="atoms needs"):
        resolved(file=file, atoms=11)


def test_a_run_records_only_what_acts_and_an_older_one_may_list_more():
    table = resolved(algo="dqn", optimizer="sgd").as_table()
    assert not table.keys() & {"atoms", "priority_exponent", "epsilon_factor", "cut_traces"}
    older = {"format_version": 2, "atoms": 11, "workers": 2, "optimizer_epsilon": 0.1}
    write_settings(file := Path("config.toml"), table | older)
    assert resolved(JaxFork, file).hidden == (64, 64)
