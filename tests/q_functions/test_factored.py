import itertools
from pathlib import Path

import gymnasium
import jax
import numpy as np
import pytest
from onnx_models import exported
from probes import training_of
from several_parts import Agreement, Dials, JaxDials, ManyDials, Mixer

import qwell
from qwell.q_functions.factored import FactoredOutputs

QUICK = {"factored": True, "gamma": 0.5, "steps": 8000, "train_every": 10, "batch_size": 64}


def by_part(values):
    return np.split(values, [3, 6])


@pytest.mark.parametrize("autoregressive", [True, False])
def test_choosing_part_by_part_finds_the_best_legal_action(autoregressive):
    q = training_of(Dials, factored=True, autoregressive=autoregressive, steps=100).algorithm.q
    weights = np.random.default_rng(0).normal(0, 0.3, q.weight_count).astype(np.float32)
    parameters = {"weights": weights, "centre": np.zeros(2), "spread": np.ones(2)}
    parameters["units"] = np.float32([2, 1, -1, 1])
    actions = np.array(list(itertools.product(range(3), range(1, 3), range(4))))
    mask = np.tile(np.arange(10) != 3, (len(actions), 1))

    @jax.jit
    def read(rows):
        factored = FactoredOutputs(q, parameters, q.outputs(parameters, rows), None, mask)
        return 2 * factored.at(actions)[0][:, 0], factored.greedy()[0], factored.values()[0]

    each, greedy, values = jax.device_get(read(np.ones((len(actions), 2), np.float32)))
    assert greedy.tolist() == actions[each.argmax()].tolist()
    assert values[mask[0]].max() == pytest.approx(each.max(), abs=1e-4)


@pytest.mark.parametrize("algo", ["auto", "double-dqn", "rainbow", "qr-dqn", "pqn"])
def test_values_are_the_returns_with_the_best_of_the_other_parts(algo):
    agent = qwell.train(Dials, algo=algo, env_args={"masked": True}, **QUICK)
    mask = Dials(masked=True).info["action_mask"]
    assert agent.act([1, 0], mask).tolist() == [1, 1, 1]
    assert agent.q_values([1, 0], mask).max() == pytest.approx(4.5, abs=0.35)
    first, _, last = by_part(agent.q_values([2, 0], mask))
    assert first == pytest.approx([2, 2, 3], abs=0.6 if algo == "rainbow" else 0.35)
    assert last[2] == -np.inf


@pytest.mark.parametrize(
    "memory", [{"algo": "agent57", "hidden": [16, 16], "memory_size": 8}, {"history": ["recent"]}]
)
def test_a_memory_takes_in_every_part_and_is_exported(memory):
    agent = qwell.train(Dials, factored=True, steps=8000, train_every=10, **memory)
    assert agent.score.mean > 5
    agent.reset()
    model, state = exported(agent), np.zeros_like(agent._state)
    for seen in ([2, 0], [2, 1]):
        feed = {"observation": np.float32([seen]), "state": state}
        values, action, state = model.run(None, feed)
        assert values[0] == pytest.approx(agent.q_values(seen, reward=0), abs=1e-3)
        assert action[0].tolist() == agent.act(seen, reward=0).tolist()
    assert state[0, [1, 4, 5]].tolist() == action[0].tolist()


def test_parts_that_pay_only_together_are_learnt():
    random_play = {"epsilon_schedule": "constant", "epsilon_start": 1.0}
    agent = qwell.train(Agreement, **QUICK | {"steps": 30_000}, **random_play)
    assert agent.act([0]).tolist() == [2, 2]
    assert agent.q_values([0]) == pytest.approx([1, 0, 2, -6, -6, 2], abs=0.3)


def test_a_compiled_environment_gets_every_part():
    agent = qwell.train(JaxDials(), steps=8000, train_every=10)
    assert agent.act([0]).tolist() == [1, 0] * 7
    assert agent.score.mean == 14


def test_mixed_actions_go_through_a_whole_run(cli):
    agent = qwell.train(Mixer, steps=16_000, out="run")
    assert agent.score.mean > 0.8
    assert "pump=1" in Path("run/report.html").read_text()
    action = qwell.load("run").act([0.5])
    assert action["pump"] == 1
    assert action["valves"] == pytest.approx([0.4, -0.2], abs=0.15)
    found = exported(agent).run(["action"], {"observation": np.float32([[0.5], [np.nan]])})[0]
    assert found[0].tolist() == [1, *action["valves"]]
    assert np.isnan(found[1]).all()
    assert qwell.resume("run", env=Mixer, steps=17_000).score.mean > 0.8
    assert qwell.check(Mixer).findings == []


@pytest.mark.parametrize("given", [{"algo": "q-learning"}, {"munchausen": True}])
def test_what_needs_every_combination_is_refused(given):
    with pytest.raises(qwell.InputError, match="factored=False"):
        qwell.train(Dials, factored=True, steps=100, **given)


def test_a_vector_environment_gets_every_part():
    envs = gymnasium.vector.SyncVectorEnv([Dials] * 4)
    assert qwell.train(envs, **QUICK).act([2, 0]).tolist() == [2, 2, 2]


def test_a_learner_gives_every_part():
    env = Dials()
    learner = qwell.Learner(env.observation_space, env.action_space, **QUICK | {"steps": 3000})
    for episode in range(1500):
        seen, _ = env.reset(seed=episode)
        for _ in range(2):
            seen, reward, terminated, truncated, _ = env.step(learner.act(seen))
            learner.observe(reward, seen, terminated, truncated)
    assert learner.agent().act([1, 0]).tolist() == [1, 1, 1]


@pytest.mark.usefixtures("one_core")
def test_each_variant_of_a_study_gets_the_actions_that_it_would_alone():
    qwell.compare(ManyDials, ["auto", "q-learning"], seeds=2, steps=200, out="study")
    values = [
        qwell.load(f"study/{name}/seed-0").q_values([0, 0]) for name in ("auto", "q-learning")
    ]
    assert [len(each) for each in values] == [6 * 3, 3**6]
