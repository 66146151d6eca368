import gymnasium
import jax
import numpy as np
import pytest
from gymnasium import spaces
from probes import Scripted, one_rollout, stored, training_of

import qwell


@pytest.mark.parametrize("winner", [2, -1, np.array([True])])
def test_any_true_value_ends_an_episode(winner):
    env = Scripted(lambda t, a: ([0.0], 1, winner if t == 3 else 0, False, {}))
    assert qwell.evaluate(lambda seen: 0, env, 2).mean == 3


MASK = np.zeros(3, bool)


def masked_in(convention):
    """Only action `step % 3` is legal. The one mask array is changed in place."""

    def script(age, action):
        assert action is None or MASK[action]
        MASK[:] = np.arange(3) == age % 3
        seen = {"action_mask": MASK, "age": age} if convention == "observation" else age
        return seen, 1, age == 4, False, {"action_mask": MASK} if convention == "info" else {}

    space = spaces.Discrete(5)
    if convention == "observation":
        space = spaces.Dict(age=space, action_mask=spaces.MultiBinary(3))
    env = Scripted(script, space, spaces.Discrete(3))
    if convention == "method":
        env.action_masks = lambda: MASK
    return gymnasium.wrappers.OrderEnforcing(env)


@pytest.mark.parametrize("convention", ["info", "method", "observation"])
def test_masks_in_every_convention(convention):
    one_rollout(training := training_of(masked_in(convention), algo="dqn", hidden=[4]))
    steps = jax.tree.map(lambda x: x[:4], stored(training))
    assert steps.action.tolist() == steps.mask.argmax(-1).tolist() == [0, 1, 2, 0]
    assert steps.next_mask.argmax(-1).tolist() == [1, 2, 0, 1]
    seen, mask = (
        ({"age": 1, "action_mask": [0, 1, 0]}, None)
        if convention == "observation"
        else (1, [0, 1, 0])
    )
    assert np.isneginf(training.agent().q_values(seen, mask)).tolist() == [True, False, True]
    assert qwell.evaluate(training.agent(), masked_in(convention), 2).mean == 4


def test_a_mask_that_only_step_gives_is_still_used():
    def script(age, action):
        return [0.0], 0, age == 9, False, {"action_mask": [0, 1]} if age else {}

    one_rollout(training := training_of(Scripted(script), algo="dqn", hidden=[4]))
    assert stored(training).action[1:9].tolist() == [1] * 8
