import gc
import weakref
from pathlib import Path
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from probes import FORK, Fork, JaxFork, Scripted, config_of, fork_values, one_rollout, training_of

import qwell
from qwell import algorithms, parts
from qwell.runners import compiled_envs
from qwell.system import programs
from qwell.training.checkpoint import load_checkpoint, save_checkpoint
from qwell.training.evaluating import PeriodicEvaluation
from qwell.training.loop import LoopCallback
from training.helpers import POLE, TABLE


@pytest.fixture
def compiled(caplog):
    """Counts the programs that JAX has been asked to compile so far in this test."""
    with jax.log_compiles():
        yield lambda: sum("Finished XLA compilation" in each for each in caplog.messages)


class Adaptive(algorithms.QLearning):
    def adapt(self, state, statistics):
        values = state.hyperparameters
        values = values._replace(
            gamma=np.float32(values.gamma - 2**-7),
            trace_decay=values.trace_decay / 2,
            epsilon_start=values.epsilon_start / 2,
            learning_rate=values.learning_rate / 2,
        )
        return state._replace(hyperparameters=values)


def test_adapt_changes_hyperparameters_with_nothing_compiled_again_and_across_a_resume(compiled):
    algo = Adaptive(
        network=parts.Network(parts.MLP(())),
        target=parts.Lambda(2, trace_decay=0.5),
        exploration=parts.EpsilonGreedy(schedule="constant"),
        optimizer=parts.SGD(0.25, anneal=False),
        gamma=0.75,
        warmup=0,
    )
    settings = {"algo": algo, "max_episode_steps": 4, "steps": 2500, "evaluate_every": 0}
    training = training_of(JaxFork, **settings)
    one_rollout(training)
    programs_so_far = compiled()
    rows = [one_rollout(training) for _ in range(2)]
    assert compiled() == programs_so_far > 0
    assert [(row["epsilon"], row["learning_rate"]) for row in rows] == [
        (0.5, 0.125),
        (0.25, 0.0625),
    ]

    save_checkpoint(training, PeriodicEvaluation(training), Path("state"))
    resumed = training_of(JaxFork, **settings)
    load_checkpoint(resumed, PeriodicEvaluation(resumed), Path("state"))
    assert resumed.state.hyperparameters == training.state.hyperparameters
    schedule, gamma = resumed.schedule(1), 0.75 - 3 * 2**-7
    assert (schedule.gamma[0], schedule.trace_decay[0]) == (gamma, 0.0625)
    assert resumed.agent().origin.gamma == gamma


def test_tuning_rates_and_gamma_compiles_once(one_core):
    pytest.importorskip("optuna")
    programs._shared.cache_clear()
    fixed = POLE | {"train_every": 8, "target_every": 800, "epsilon_steps": 500, "epsilon_end": 0.1}
    with mock.patch.object(programs, "jit", wraps=programs.jit) as jit:
        qwell.tune("CartPole-v1", trials=3, seeds=1, confirm_seeds=2, steps=1000, **fixed)
    made = [getattr(call.args[0], "func", None) for call in jit.call_args_list]
    assert made.count(compiled_envs.iterate) == 1


def test_a_sweep_over_gamma_compiles_nothing_and_other_programs_are_let_go():
    settings = POLE | {"steps": 3000, "evaluate_every": 0}
    qwell.train("CartPole-v1", gamma=0.9, **settings)
    alive = lambda: len(jax.devices("cpu")[0].client.live_executables())  # noqa: E731
    gc.collect()
    before = alive()
    qwell.train("CartPole-v1", gamma=0.91, learning_rate=1e-4, **settings)
    assert alive() <= before + 1  # the values may need calibrating only now

    first = weakref.ref(programs.shared(jnp.add, -1))
    first()(1)
    for number in range(programs.KEPT):
        programs.shared(jnp.add, number)
    gc.collect()
    assert first() is None


@pytest.mark.parametrize("twin", [True, False])
def test_a_seed_gives_one_agent(twin):
    first, again, other = (
        qwell.train("CartPole-v1", steps=4000, seed=seed, twin=twin, **POLE).parameters["weights"]
        for seed in (1, 1, 2)
    )
    assert (first == again).all()
    assert (first != other).any()


@pytest.mark.parametrize("algo", ["q-learning", "dqn"])
def test_a_budget_in_episodes_is_kept(algo):
    agent = qwell.train(
        lambda: Scripted(lambda t, a: (0, 1, t == 7, False, {}), Fork.observation_space),
        algo=algo,
        episodes=400,
    )
    assert 400 <= agent.history[-1]["episodes"] <= 420
    assert agent.history[-1]["return"] == 7
    assert agent.history[-1]["epsilon"] <= 0.1 + 1e-6


@pytest.mark.parametrize(
    ("steps", "requested", "reason"),
    [
        (0, None, None),
        (0, "callback", "callback"),
        (1000, "callback", "budget"),
        (1000, "threshold", "threshold"),
    ],
)
def test_why_a_run_stops(steps, requested, reason):
    training, callback = training_of(Fork, steps=1000, **TABLE), LoopCallback()
    training.clock.steps, callback.stop_reason = steps, requested
    assert training.stop_reason([LoopCallback(), callback]) == reason
    training.record.broken = True
    assert training.stop_reason([callback]) == "diverged"


@pytest.mark.parametrize("algo", ["lspi", "fitted-q"])
def test_a_batch_method_plays_at_random_for_its_steps_and_has_no_checkpoint(algo):
    assert config_of(algo=algo).steps == 50_000
    agent = qwell.train(Fork, algo=algo, steps=1234, out="run", report=False, **FORK)
    assert 1234 <= agent.steps < 1234 + agent.config.rollout_steps
    assert {row["epsilon"] for row in agent.history} == {1}
    assert "loss" in agent.history[-1]
    assert (fork_values(qwell.load("run")) == fork_values(agent)).all()
    with pytest.raises(qwell.InputError, match="nothing to continue"):
        qwell.resume("run", env=Fork)
    for budget in ("episodes", "stop_at"):
        with pytest.raises(qwell.InputError, match=f"{budget} needs a method that learns as it"):
            qwell.train(Fork, algo=algo, **FORK, **{budget: 10})
