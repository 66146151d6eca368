"""Every setting acts or is refused, and the value that it already has changes nothing."""

from functools import cached_property, partial
from pathlib import Path

import equinox as eqx
import gymnasium
import jax
import numpy as np
import optax
import pytest
from gymnasium import spaces
from jax.extend.core import subjaxprs
from probes import JaxFork, config_of

import qwell
from qwell.cli.flags import settings_in
from qwell.cli.parser import parse
from qwell.config import FIELDS
from qwell.engine.settings import config_for, gather, open_task, settings_of_variants
from qwell.envs.task import Task
from qwell.loops.chunk import example_round
from qwell.presets import PRESETS, Traits
from qwell.storage.settings_file import write_settings
from qwell.studies.search import search_space
from qwell.studies.variants import ablations, parse_variants


class Walk(gymnasium.Env):
    observation_space, action_space = spaces.MultiDiscrete([3, 3]), spaces.Discrete(2)

    def __init__(self, pay=1.0):
        self.pay = pay

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.zeros(2, int), {"laps": 0}

    def step(self, action):
        return np.array([action, 2]), self.pay, False, False, {"laps": 1}


def own_network(inputs, outputs, key):
    return eqx.nn.Linear(inputs, outputs, key=key)


def resolved(env=Walk, file=None, **settings):
    given = gather(file, settings)
    with open_task(env, given) as task:
        return config_for(task, given)


# For each setting but the switches, values of which the first that the run lacks is tried.
OTHER_VALUES = {
    "learner": ["network", "linear"],
    "steps": [1500],
    "episodes": [7],
    "stop_at": [3.0],
    "seed": [1],
    "seeds": [2],
    "ray": ["local"],
    "evaluate_every": [100],
    "warm_start": ["log.csv"],
    "checkpoint_every": [100],
    "env_args": [{"pay": 2.0}],
    "eval_env": [Walk],
    "eval_env_args": [{"pay": 2.0}],
    "max_episode_steps": [9],
    "action_bins": [3],
    "envs": [3],
    "workers": [2],
    "goal": ["laps"],
    "actors": [2],
    "convolutions": ["board"],
    "frame_stack": [2],
    "picture_size": [50],
    "gamma": [0.9],
    "learning_rate": [0.05],
    "rollout": [4],
    "warmup": [150],
    "train_every": [5.0],
    "batch_size": [8],
    "optimizer": ["rmsprop"],
    "optimizer_epsilon": [0.1],
    "loss": ["huber", "squared"],
    "huber_width": [0.5],
    "clip_norm": [None, 3.0],
    "clip_value": [3.0],
    "hidden": [(4,)],
    "distribution": ["scalar", "quantile"],
    "atoms": [5],
    "value_range": [3.0],
    "average_over": [300],
    "network": [own_network],
    "memory_size": [4],
    "sequence_length": [20],
    "burn_in": [20],
    "features": ["rbf"],
    "bins": [(2,)],
    "grid_step": [(0.5,)],
    "tilings": [2],
    "order": [2],
    "initial_value": [1.0],
    "regressor": ["neighbours"],
    "bootstrap": ["greedy", "none"],
    "n_step": [2],
    "trace_decay": [None, 0.5],
    "target_update": ["soft", "hard"],
    "target_every": [300],
    "replay_size": [1000],
    "priority_exponent": [0.2],
    "importance_start": [0.9],
    "epsilon_schedule": ["exponential"],
    "epsilon_start": [0.6],
    "epsilon_end": [0.3],
    "epsilon_steps": [300],
    "epsilon_factor": [0.9],
    "curiosity": [0.1],
    "family": [3],
    "curious_gamma": [0.8],
    "episodic_size": [3],
}
# These need a run folder, continuous actions or pictures, which their own tests have.
ALWAYS_REFUSED_HERE = {"checkpoint_every", "tensorboard", "action_bins", "convolutions"}
ALWAYS_REFUSED_HERE |= {"picture_size", "life_loss"}
RUNS = [{"algo": algo} for algo in PRESETS] + [
    {"learner": "network"},
    {"algo": "dqn", "network": own_network, "optimizer": optax.sgd(0.1)},
    {"algo": "dqn", "optimizer": "sgd", "epsilon_schedule": "per-episode"},
    {"algo": "sarsa", "features": "tiles", "epsilon_schedule": "constant"},
    {"algo": "lspi", "features": "fourier"},
]


class Reached(Exception):
    """Ends a run where its work would begin, with what that work was given."""


def summary(tree):
    """Large arrays are empty buffers, whose shapes say all."""
    arrays = map(np.asarray, jax.tree.leaves(tree))
    return [(each.shape, each.tobytes() if each.size < 20_000 else None) for each in arrays]


def operations(jaxpr):
    """Each with its constants and where its operands come from. Printing would take far longer."""
    sources = {id(each): ("input", place) for place, each in enumerate(jaxpr.invars)}
    for place, equation in enumerate(jaxpr.eqns):
        sources |= {id(each): (place, each.aval.shape) for each in equation.outvars}
        yield equation.primitive
        for each in equation.invars:
            yield np.asarray(each.val).tobytes() if hasattr(each, "val") else sources.get(id(each))
    for inner in subjaxprs(jaxpr):
        yield from operations(inner)


def forward_only(function, has_aux=False):
    """In place of `jax.grad`: the loss decides its gradient, which would double the tracing."""

    def gradient(weights, *arguments):
        result = function(weights, *arguments)
        return (weights, result[1]) if has_aux else weights

    return gradient


class Setup:
    """What `train` makes of some settings before it would compile anything."""

    def __init__(self, settings):
        self.training = None
        with pytest.raises(Reached) as caught:
            qwell.train(Walk, progress=False, **settings)
        consumer, *arguments = caught.value.args
        self.facts, self.plan = [consumer], {}
        if consumer == "run_to_end":
            self._inspect(arguments[0])
        elif consumer == "fit_lspi":
            self.facts += [arguments[0].basis, summary(arguments[1:])]
        elif consumer == "fit_fitted_q":
            self.facts += summary(arguments)

    def _inspect(self, training):
        self.training, clock = training, training.clock
        self.facts += [summary(training.state), getattr(training.loop, "_overlap", None)]
        self.facts += [training.judge.threshold, training.judge.is_due(400)]
        self.facts += [training.planner and training.planner.counts._gamma]
        rounds = max(300 // training.config.round_steps, 1)
        early = training.plan(rounds)
        clock.steps, clock.episodes, clock.unrewarded = 400, 300, 200
        late = training.plan(rounds)
        columns = zip(early._fields, early, late, strict=True)
        self.plan = {name: summary(both) for name, *both in columns}
        self.first_plan = jax.tree.map(lambda column: column[0], early)

    @cached_property
    def program(self):
        """The update as JAX traces it, and the parts of the plan that acting or it reads."""
        training, config = self.training, self.training.config
        learner, layout = training.learner, training.task.layout
        steps = example_round(learner, layout, config.rollout, config.envs, False)
        traced = jax.make_jaxpr(lambda plan, *rest: learner.learn(*rest, plan))(
            self.first_plan, training.state, steps
        )
        operands = {id(operand) for each in traced.eqns for operand in each.invars}
        paths = (path for path, _ in jax.tree.leaves_with_path(self.first_plan))
        read = zip(paths, traced.jaxpr.invars, strict=False)
        columns = {path[0].name for path, variable in read if id(variable) in operands}
        return (list(operations(traced.jaxpr)), summary(traced.consts)), columns | {"dice"}


def test_every_setting_acts_on_every_preset_or_is_refused(monkeypatch):
    """To act is to change the task, the initial state, the schedules that are read, or the update.

    Tracing is slow, so a setting that changes only the built learner is traced once for each
    kind of learner.
    """
    tasks, make_copies = [], Task.make_vector_env

    def make_vector_env(task, count, workers=0, **options):
        held_out = task.held_out and task.held_out.env.unwrapped.pay
        tasks.append((count, workers, task.time_limit, task.layout.goal, held_out))
        tasks.append(task.env.unwrapped.pay)
        return make_copies(task, min(count, 3), 0, **options)

    def reach(consumer, *arguments):
        raise Reached(consumer, *arguments)

    monkeypatch.setattr(Task, "make_vector_env", make_vector_env)
    monkeypatch.setattr(Task, "dependence", None)
    monkeypatch.setattr(jax, "grad", forward_only)
    monkeypatch.setattr("qwell.evaluation.collect.SAMPLE_STEPS", 20)
    for consumer in (
        "engine.running.run_to_end",
        "engine.seeds.Runner",
        "parallel.cluster.connected",
        "offline.logs.read_log",
        "offline.least_squares.fit_lspi",
        "offline.fitted_q.fit_fitted_q",
    ):
        monkeypatch.setattr(f"qwell.{consumer}", partial(reach, consumer.split(".")[-1]))

    def set_up(settings):
        tasks.clear()
        setup = Setup(settings)
        setup.facts += tasks
        return setup

    columns_read, traced, acted, ignored = {}, set(), set(), []

    def changes_run(name, before, after, config):
        if before.facts != after.facts or not before.training:
            return before.facts != after.facts
        readers = (config.learner, config.target_network, config.prioritized, config.optimizer)
        if readers not in columns_read:
            columns_read[readers] = before.program[1]
        if any(before.plan[column] != after.plan[column] for column in columns_read[readers]):
            return True
        if before.training.learner == after.training.learner:
            return False
        kind = (name, config.learner)
        kind += (config.recurrent,) if FIELDS[name].metadata["group"] == "targets" else ()
        kind += (config.optimizer,) if name.startswith("optimizer") else ()
        if kind in traced:
            return True
        traced.add(kind)
        return before.program[0] != after.program[0]

    for run in RUNS:
        is_batch = run.get("algo") in ("lspi", "fitted-q")
        base = {"steps": 200 if is_batch else 1000, "max_episode_steps": 5} | run
        config = resolved(**base)
        if config.replay and not is_batch:
            base["replay_size"] = 500
        config, before = resolved(**base), set_up(base)
        for name in [name for name in FIELDS if name not in ("algo", "env")]:
            now = getattr(config, name)
            others = [each for each in OTHER_VALUES.get(name, [not now]) if each != now]
            if not others:
                continue
            settings = base | {name: others[0]} | ({"steps": None} if name == "episodes" else {})
            try:
                after = set_up(settings)
            except qwell.InputError:
                continue
            if changes_run(name, before, after, config):
                acted.add(name)
            # It is no fault to switch off what the run does not have, such as a twin of this task.
            elif not (others[0] is False and (name == "twin" or not config.uses(name))):
                ignored.append((run, name))
    assert not ignored, f"Accepted, but with no effect: {ignored}"
    assert FIELDS.keys() - acted == {"algo", "env", "twin", *ALWAYS_REFUSED_HERE}


TASKS = {
    "numbers": Traits(100),
    "table": Traits(30, table_cells=64, single_index=True, compilable=True, compiled=True),
    "large steps": Traits(100_000, fixed_num_envs=1, longest_episode=lambda: 40),
    "board": Traits(800, frame_step_bytes=150, picture_side=10),
    "atari": Traits(9000, picture_side=42, atari=True, longest_episode=lambda: 27_000),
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


@pytest.mark.usefixtures("one_core")
def test_a_study_runs_with_a_setting_that_only_one_variant_has():
    settings = {"algo": "q-learning", "steps": 200, "epsilon_factor": 0.5, "progress": False}
    variants = ["epsilon_schedule=linear", "epsilon_schedule=per-episode"]
    qwell.compare("qwell/Corridor-v0", variants, seeds=1, out="study", **settings)
    files = sorted(Path("study").glob("*/seed-0/config.toml"))
    assert ["epsilon_factor = 0.5" in file.read_text() for file in files] == [False, True]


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


def test_tune_searches_only_settings_that_act():
    for run in RUNS:
        given = run | {"steps": 5000}
        for name, choices in search_space(config_of(**given), given).items():
            value = [32, 32] if name == "hidden" else choices[-1]
            assert getattr(config_of(**given | {name: value}), name), (run, name)
