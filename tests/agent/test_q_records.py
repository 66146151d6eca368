import json

import equinox as eqx
import pytest
from probes import FORK, Fork, config_of, fork_values, training_of

import qwell
from qwell import algorithms, parts
from qwell.agent import q_records
from qwell.algorithms.algorithm import Spec
from qwell.engine.settings import open_task
from qwell.presets.translation import build_algorithm


class Doubled(parts.Head):
    def __call__(self, x):
        return 2 * super().__call__(x)


@pytest.mark.parametrize("algo", ["dqn", "rainbow", "agent57", "q-learning"])
def test_a_q_function_is_the_same_after_json(algo):
    bound = build_algorithm(config_of(algo=algo))
    with open_task(Fork, {}) as task:
        q = bound.bind(Spec(categories=(2,), actions=3), task.layout, lambda needed: None).q
    record = json.loads(json.dumps(q_records.describe(q, algo)))
    assert record["code"] == {}
    assert q_records.rebuild(record, {}, layout=None) == q


def test_an_agent_with_a_users_part_in_its_network_needs_its_algorithm_again():
    own = algorithms.QLearning(network=parts.Network(parts.MLP((4,)), head=Doubled()))
    agent = training_of(Fork, algo=own, **FORK).agent()
    agent.save("agent.safetensors")
    with pytest.raises(qwell.InputError, match="its own algo"):
        qwell.load("agent.safetensors")
    assert (fork_values(qwell.load("agent.safetensors", algo=own)) == fork_values(agent)).all()


def test_an_agent_loads_with_the_object_that_trained_it():
    class Mean(parts.Scalar):
        pass

    head = parts.Custom(make=lambda inputs, outputs, key: eqx.nn.Linear(inputs, outputs, key=key))
    for algo in (
        qwell.algorithms.QLearning(values=Mean(rescale=True)),
        qwell.algorithms.QLearning(network=parts.Network(parts.MLP(()), head=head)),
    ):
        agent = training_of("CartPole-v1", algo=algo).agent()
        agent.save("agent.safetensors")
        loaded = qwell.load("agent.safetensors", algo=algo)
        assert (loaded.q_values([1] * 4) == agent.q_values([1] * 4)).all()
