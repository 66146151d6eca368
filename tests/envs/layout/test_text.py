import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import qwell
from qwell.envs.layout.text import flags_of

ORDERS = ("put the ball by the key", "put the key by the ball", "")


class Orders(gymnasium.Env):
    observation_space = spaces.Dict(mission=spaces.Text(30, min_length=0), hour=spaces.Discrete(1))
    action_space = spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.order = int(self.np_random.integers(3))
        return {"mission": ORDERS[self.order], "hour": 0}, {}

    def step(self, action):
        return {"mission": "done", "hour": 0}, float(action == self.order), True, False, {}


def test_texts_are_told_apart_even_by_the_order_of_their_words():
    qwell.train(Orders, steps=4000).save("agent.safetensors")
    agent = qwell.load("agent.safetensors")
    values = [agent.q_values({"mission": order, "hour": 0}) for order in ORDERS]
    assert values == pytest.approx(np.eye(3), abs=0.1)
    with pytest.raises(qwell.InputError, match=r"observation\['mission'\] is 3, but .* text"):
        agent.act({"mission": 3, "hour": 0})


def test_a_rule_is_given_the_text():
    assert qwell.evaluate(lambda seen: ORDERS.index(seen["mission"]), Orders).mean == 1


def test_a_field_that_cannot_be_used_is_named():
    class Queue(Orders):
        observation_space = spaces.Dict(jobs=spaces.Sequence(spaces.Discrete(2)))

    with pytest.raises(qwell.InputError, match=r"cannot use observation\['jobs'\]"):
        qwell.train(Queue)


def test_long_texts_that_differ_in_one_word_are_told_apart():
    start = " ".join(map(str, range(300)))
    assert len({flags_of(f"{start} room {number}").tobytes() for number in range(60)}) == 60
