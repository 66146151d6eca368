"""An agent that was trained with masks, asked without one."""

import gymnasium
import numpy as np
import pytest
from envs.environments import Dice
from gymnasium import spaces
from onnx_models import exported, is_invalid

import qwell

TABLES = ["auto", "q-learning"]


class Shop(gymnasium.Env):
    """One sale, of the dearer item if it is in stock. State 2 is the end, and 3 never occurs."""

    observation_space, action_space = spaces.Discrete(4), spaces.Discrete(2)

    def __init__(self, stock_shows):
        self.stock_shows = stock_shows

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        state, chance = self.np_random.integers(2, size=2).tolist()
        return state, {"action_mask": [1, state if self.stock_shows else chance]}

    def step(self, action):
        return 2, 1.0 + action, True, False, {}


def trained(algo, stock_shows):
    env = {"env": Shop, "env_args": {"stock_shows": stock_shows}}
    if algo != "fit":
        return qwell.train(**env, algo=algo, steps=500, evaluate_every=0)
    rng = np.random.default_rng(0)
    qwell.evaluate(lambda seen, mask: rng.choice(mask.nonzero()[0]), **env, record="log.csv")
    return qwell.fit("log.csv")


def in_every_form(agent):
    agent.save("agent.safetensors")
    qwell.export(agent, "table.csv")
    return agent, qwell.load("agent.safetensors"), qwell.load("table.csv")


@pytest.mark.parametrize("algo", [*TABLES, "fit", "lspi"])
def test_a_table_refuses_to_guess_a_mask_that_varies(algo):
    agent = trained(algo, stock_shows=False)
    for each in in_every_form(agent):
        assert [each.act(0, mask) for mask in ([1, 0], [1, 1])] == [0, 1]
        for ask in (each.act, each.q_values):
            with pytest.raises(qwell.InputError, match="mask="):
                ask(0)
    with pytest.raises(ValueError, match="action_mask"):
        exported(agent).run(None, {"observation": np.float32([0])})


@pytest.mark.parametrize("algo", TABLES)
def test_a_table_knows_the_masks_of_the_states_that_it_has_met(algo):
    agent = trained(algo, stock_shows=True)
    for each in in_every_form(agent):
        assert [each.act(state) for state in range(3)] == [0, 1, 0]
        with pytest.raises(qwell.InputError, match="mask="):
            each.act(3)
    found = exported(agent).run(None, {"observation": np.float32([0, 1, 3])})
    assert is_invalid(found) == [False, False, True]
    assert found[1][:2].tolist() == [0, 1]


def test_a_table_from_a_log_knows_its_masks():
    agent = trained("fit", stock_shows=True)
    assert [agent.act(0), agent.act(1)] == [0, 1]


@pytest.mark.parametrize(("name", "algo"), [("Taxi-v4", "auto"), ("qwell/Rooms-v0", "dqn")])
def test_an_agent_knows_every_mask_of_a_task_with_a_known_model(name, algo):
    env = gymnasium.make(name)
    qwell.train(env, algo=algo, steps=100, evaluate_every=0).save("agent.safetensors")
    agent, inner = qwell.load("agent.safetensors"), env.unwrapped
    states = range(500 if name == "Taxi-v4" else 5)
    actions = [agent.act(state) for state in states]
    for state, action in zip(states, actions, strict=True):
        assert inner.action_mask(state)[action] if name == "Taxi-v4" else action in inner.P[state]
    found = exported(agent).run(["action"], {"observation": np.float32(states)})
    assert found[0].tolist() == actions


@pytest.mark.parametrize("algo", ["auto", "q-learning"])
def test_a_mask_that_the_observation_does_not_foretell(algo):
    agent = qwell.train(Dice, algo=algo, gamma=0.9, steps=20_000)
    assert agent.q_values(0, [1, 1]) == pytest.approx([20, 0.9 * 5.95], abs=2)
