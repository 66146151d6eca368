"""Work that goes on in a folder notices an edited task or edited code, and nothing else."""

import runpy
import shutil
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import equinox as eqx
import jax
import numpy as np
import optax
import pytest
from probes import Fork, JaxFork

import qwell
from engine.fingerprint.shop import SIMULATOR, UNSEEDED, write
from qwell.engine.fingerprint import Fingerprint
from qwell.engine.settings import config_for, open_task

pytestmark = pytest.mark.usefixtures("one_core")
QUICK = {"algo": "q-learning", "steps": 400, "evaluate_every": 0, "report": False}
HOUSE = ",Hall,East,West,Yard\nHall,,0,0,\nEast,,,,{}\nWest,,,,60\nYard,,,,\n"


@pytest.fixture(autouse=True)
def _prices():
    Path("prices.txt").write_text("1 2 3 4")


@pytest.fixture(scope="module")
def trained_on(tmp_path_factory):
    """Puts a run on the given source in `run`. Each source is trained on only once."""
    runs = {}

    def train(source):
        env = write(source)
        if source not in runs:
            runs[source] = tmp_path_factory.mktemp("run")
            qwell.train(env, out=runs[source], **QUICK)
        shutil.copytree(runs[source], "run")
        return env

    return train


def contents(folder):
    """Without Optuna's journal, which notes every opening."""
    files = (path for path in Path(folder).rglob("*") if path.name != "trials.jsonl")
    return {path: path.read_bytes() for path in files if path.is_file()}


def refused(go_on, message, folder="run"):
    before = contents(folder)
    with pytest.raises(qwell.InputError, match=message):
        go_on()
    assert contents(folder) == before


def resume(env=None, **code):
    return qwell.resume("run", env=env, steps=800, report=False, **code)


def test_an_edited_reward_matrix_is_refused_until_it_is_put_back():
    Path("house.csv").write_text(HOUSE.format(1000))
    qwell.train("house.csv", out="run", steps=400, report=False)
    Path("house.csv").write_text(HOUSE.format(10))
    refused(resume, "The environment has changed: its table of transitions and rewards")
    Path("house.csv").write_text(HOUSE.format(1000))
    assert resume().act(0) == 1


@pytest.mark.parametrize(
    ("source", "old", "new", "message"),
    [
        (SIMULATOR, "* action", "* (1 - action)", "step 1 of a seeded replay pays"),
        (SIMULATOR, "return demand,", "return action,", "gives another observation"),
        (SIMULATOR, "closing_time = 8", "closing_time = 5", "ends differently at step 5"),
        (SIMULATOR, "FINE = 40", "FINE = 45", "45 is new in FINE and 40 is gone from FINE"),
        (SIMULATOR, "1e-9", "1e-8", "1e-08 is new in Shop.step"),
        (UNSEEDED, "action - 0.25", "action + 0.25", r"Shop.step has \+ where it had -"),
        (UNSEEDED, "FINE = 40", "FINE = 45", "FINE has 45 where it had 40"),
    ],
    ids=range(7),
)
def test_an_edited_simulator_is_refused_with_what_changed(trained_on, source, old, new, message):
    trained_on(source)
    refused(partial(resume, write(source.replace(old, new))), message)


@pytest.mark.parametrize("source", [SIMULATOR, UNSEEDED], ids=["seeded", "unseeded"])
def test_edited_data_is_refused_though_a_replay_never_reads_it(trained_on, source):
    env = trained_on(source)
    Path("prices.txt").write_text("1 2 3 5")
    refused(partial(resume, env), "the data in prices is not the same")
    Path("run/fingerprint.safetensors").unlink()  # as the message offers
    assert resume(env).steps == 800


def test_a_constant_is_followed_into_the_users_other_files(monkeypatch):
    source = SIMULATOR.replace("FINE = 40", "from shop_rules import FINE")
    monkeypatch.syspath_prepend(Path.cwd())
    write("FINE = 40", "shop_rules.py")
    qwell.train(env := write(source), out="run", **QUICK)
    write("FINE = 45", "shop_rules.py")
    refused(partial(resume, env), "45 is new in FINE")


@pytest.mark.parametrize("source", [SIMULATOR, UNSEEDED], ids=["seeded", "unseeded"])
def test_comments_names_drawing_and_a_move_are_no_change(trained_on, source):
    trained_on(source)
    edited = "# A shop.\n" + source.replace("demand", "customers").replace("64", "128")
    edited = edited.replace("self.time += 1", "self.time += 1\n        print('a step')")
    assert resume(write(edited, "moved.py")).steps == 800


def test_a_repeatable_simulator_may_be_rewritten_and_rounded_otherwise():
    chaos = SIMULATOR.replace("self.time += 1", "self.time += 1; self.x *= 3.99 * (1 - self.x)")
    chaos = chaos.replace("return 0, {}", "self.x = self.prices[0] / 3; return 0, {}")
    chaos = chaos.replace("action - 0.25", "action - self.x").replace("time = 8", "time = 99")
    qwell.train(write(chaos), out="run", **QUICK | {"steps": 4000})
    Path("prices.txt").write_text("1.0000001 2 3 4")
    rewritten = chaos.replace("reward -= FINE +", "reward = reward - FINE -")
    assert qwell.resume("run", env=write(rewritten), report=False).steps == 4000


DRAWN = ("np.loadtxt(prices)", "np.random.default_rng().random(4)")


@pytest.mark.parametrize("envs", [None, 1, 2])
@pytest.mark.parametrize(
    "edits",
    [
        [("- 0.25", "- self.episodes % 2")],  # it takes its episodes in turn
        [DRAWN],
        [("FINE = 40", "FINE = random.random()")],
        [("FINE = 40", "FINE = np.random.default_rng().normal(size=9)"), ("0.25", "FINE[demand]")],
        [("(prices)", "(prices); self.ports = (id(type(self)), 80)")],
        [
            ("import random", "import time"),
            ("(prices)", "(prices); self.made = (time.time(), 0)"),
            ("return 0, {}", "return 0, {'made': self.made}"),
        ],
    ],
    ids=["in turn", "constructor", "constant", "module", "unread", "clock"],
)
def test_a_simulator_that_does_not_repeat_itself_raises_no_false_alarm(edits, envs):
    source = SIMULATOR
    for old, new in edits:
        source = source.replace(old, new)
    qwell.train(write(source), envs=envs, out="run", **QUICK)
    assert resume(write(source)).steps == 800


def test_a_fresh_instance_may_be_drawn_anew_but_not_edited():
    def made(source):
        write(source.replace(*DRAWN))
        return runpy.run_path("shop.py")["Shop"]()

    qwell.train(made(SIMULATOR), out="run", **QUICK)
    assert resume(made(SIMULATOR)).steps == 800
    refused(partial(resume, made(SIMULATOR.replace("0.25", "0.5"))), "0.5 where it had 0.25")


def test_an_instance_may_move_on_in_training_but_not_be_swapped():
    source = SIMULATOR.replace("- 0.25", "- self.rent * (self.episodes > 30)")
    write(source.replace('"prices.txt"):', '"prices.txt", rent=1):\n        self.rent = rent'))
    shop_class = runpy.run_path("shop.py")["Shop"]
    qwell.train(shop := shop_class(), out="run", **QUICK)
    assert resume(shop).steps == resume(shop_class()).steps == 800
    refused(partial(resume, shop_class(rent=2)), "the data in rent is not the same")


@pytest.mark.parametrize("kind", ["class", "one copy", "instance"])
def test_a_folder_does_not_change_the_agent_of_a_simulator_that_remembers(kind):
    write(SIMULATOR.replace("- 0.25", "- self.episodes % 7"))
    shop_class = runpy.run_path("shop.py")["Shop"]

    def values(out):
        env = shop_class() if kind == "instance" else shop_class
        agent = qwell.train(env, envs=1 if kind == "one copy" else None, out=out, **QUICK)
        return [agent.q_values(state) for state in range(3)]

    np.testing.assert_array_equal(values("run"), values(None))


def test_the_evaluation_environment_counts_too():
    Path("later.txt").write_text("3 2 1 0")
    qwell.train(env := write(SIMULATOR), eval_env_args={"prices": "later.txt"}, out="run", **QUICK)
    Path("later.txt").write_text("4 3 2 0")
    refused(partial(resume, env), "^The evaluation environment has changed")


def test_a_compiled_environment_is_replayed():
    class Scaled(JaxFork):
        def reward(self, *arguments):
            return self.scale * super().reward(*arguments)

    def features(state):  # which spare the compiling of a whole loop
        return [state, 1]

    Scaled.scale = 1
    qwell.train(Scaled, out="run", max_episode_steps=4, features=features, **QUICK)
    Scaled.scale = -1
    refused(partial(resume, Scaled, features=features), "replay pays")


def test_edited_functions_are_refused_under_the_same_names():
    def own(width=2.0, activation=jax.nn.relu, late_rate=1e-4):
        def loss(predictions, targets):
            return optax.huber_loss(predictions, targets, delta=width)

        def network(inputs, outputs, key):
            return eqx.nn.MLP(inputs, outputs, 4, 1, activation, key=key)

        rates = optax.join_schedules([lambda _: 1e-3, lambda _: late_rate], [50_000])
        return {"loss": loss, "network": network, "optimizer": optax.adam(rates)}

    quick = QUICK | {"algo": "dqn", "steps": 200, "twin": False}
    qwell.train("qwell/Corridor-v0", out="run", **quick, **own())
    with pytest.raises(qwell.InputError) as refusal:
        resume(**own(3.0, jax.nn.tanh, 2e-4))
    assert all(f"Your {name} has changed" in str(refusal.value) for name in own())
    assert resume(**own()).steps == 800


def test_an_edited_features_function_is_refused():
    env = write(UNSEEDED)
    qwell.train(env, features=lambda seen: [seen, 1], out="run", **QUICK)
    edited = partial(resume, env, features=lambda seen: [seen**2, 1])
    refused(edited, "^Your features function has changed")


@pytest.mark.parametrize("kind", ["seeds", "study", "batch study", "tuning"])
def test_many_runs_in_a_folder_notice_an_edit_before_any_goes_on(kind):
    def go_on(seeds=1):
        given = {"steps": 400, "evaluate_every": 0, "out": "run", "progress": False}
        if kind == "seeds" and not Path("run").exists():
            qwell.train(env, seeds=2, out="run", **QUICK)
            shutil.rmtree("run/seed-0")  # as if it had not begun
        elif kind == "seeds":
            resume(env)
        elif kind == "tuning":
            qwell.tune(env, seeds, seeds=1, confirm_seeds=1, algo="q-learning", **given)
        elif kind == "study":
            qwell.compare(env, {"a": {}, "b": {"gamma": 0.5}}, seeds, algo="q-learning", **given)
        else:
            del given["evaluate_every"]
            qwell.compare(env, {"a": {}, "b": {"gamma": 0.5}}, seeds, algo="lspi", **given)

    env = write(SIMULATOR)
    go_on()
    Path("prices.txt").write_text("5 6 7 8")
    refused(partial(go_on, 2), "The environment has changed")
    Path("prices.txt").write_text("1 2 3 4")
    go_on()


def test_a_small_budget_spends_few_steps_on_its_fingerprint():
    def steps_taken(out):
        taken = []

        class Counted(Fork):
            def step(self, action):
                taken.append(action)
                return super().step(action)

        qwell.train(Counted, out=out, max_episode_steps=4, **QUICK)
        return len(taken)

    assert 0 < steps_taken("run") - steps_taken(None) <= 0.05 * QUICK["steps"]


def test_a_simulator_that_can_exist_only_once_is_tuned_and_checked_on_its_one_instance():
    class Licensed(Fork):
        alive = most = 0

        def __init__(self):
            super().__init__(scale)
            Licensed.alive += 1
            Licensed.most = max(Licensed.most, Licensed.alive)

        def close(self):
            Licensed.alive -= 1

    given = {"algo": "q-learning", "steps": 400, "max_episode_steps": 4, "envs": 1, "seeds": 1}
    tune = partial(qwell.tune, Licensed, 1, confirm_seeds=1, out="run", progress=False, **given)
    scale = 1
    tune()
    scale = 2
    refused(tune, "replay pays")
    assert Licensed.most == 1


def test_a_bug_may_be_mended_while_nothing_is_stored():
    with pytest.raises(ZeroDivisionError):
        qwell.train(write(SIMULATOR.replace("0.25", "1 / (4 - self.time)")), out="run", **QUICK)
    assert resume(write(SIMULATOR)).steps == 800


def test_a_damaged_fingerprint_is_named(trained_on):
    env = trained_on(SIMULATOR)
    Path("run/fingerprint.safetensors").write_bytes(np.zeros(9).tobytes())
    refused(partial(resume, env), r"fingerprint\.safetensors is damaged")


def changes_in_parts(old, new, training=lambda: None):
    given = {"algo": "q-learning"}
    with open_task("qwell/Corridor-v0", given) as task:
        config = config_for(task, given)
        with Fingerprint.of(task, config, user_parts=old).kept_in(Path("run")):
            training()
        return Fingerprint.of(task, config, user_parts=new).changes_since([Path("run")])


@dataclass
class Sampler:
    window: int = 10
    weights: np.ndarray = field(default_factory=lambda: np.ones(3))
    calls: int = 0

    def sample(self):
        self.calls += 1
        return self.window


def test_an_edited_part_of_the_algorithm_is_noticed():
    assert changes_in_parts([Sampler()], [Sampler()]) == []
    assert changes_in_parts([Sampler()], [Sampler(20, np.arange(3))]) == [
        "Your algorithm has changed: Sampler.window is 20, not 10; "
        "the data in Sampler.weights is not the same."
    ]


def test_what_training_changes_in_a_part_is_no_edit():
    sampler = Sampler()
    assert changes_in_parts([sampler], [sampler], training=sampler.sample) == []
