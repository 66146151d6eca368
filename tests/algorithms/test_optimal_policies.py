"""With no settings, tables find the best policy."""

import jax
import numpy as np
import pytest

import qwell
from qwell.envs.task import Task


def share_of_optimum(agent, name):
    model = Task(name).model
    table = np.asarray(jax.jit(agent.q)(agent.parameters, np.arange(model.states)[:, None]))
    policy = np.eye(model.actions)[table.argmax(-1)]
    ours, best = (model.action_values(0.99, each) for each in (policy, None))
    live = model.starts > 0
    return ours[policy > 0][live] @ model.starts[live] / (best.max(-1)[live] @ model.starts[live])


@pytest.mark.parametrize("algo", ["q-learning", "auto"])
@pytest.mark.parametrize(
    ("name", "slack"),
    [
        ("qwell/Rooms-v0", 1e-6),
        ("Taxi-v4", 1e-6),
        ("CliffWalking-v1", 1e-6),
        ("FrozenLake-v1", 0.02),
    ],
)
def test_defaults_find_the_optimal_policy(algo, name, slack):
    agent = qwell.train(name, algo=algo)
    assert agent.on_twin
    assert share_of_optimum(agent, name) == pytest.approx(1, abs=slack)
