import jax
import numpy as np

from qwell.q_functions import actor_state


def test_the_last_action_and_reward_are_kept_until_an_episode_begins():
    @jax.jit
    def after_one_step(state):
        _, context, _ = actor_state.unpack(state)
        state = actor_state.after_action(context, np.full((2, 1), 7.0), np.int32([1, 1]))
        state = actor_state.after_reward(state, np.float32([5, 5]), np.bool_([0, 1]))
        return actor_state.unpack(state)

    is_first, context, carry = after_one_step(actor_state.initial(None, 2))
    assert is_first.tolist() == [False, True]
    assert (context.last_action.tolist(), context.last_reward.tolist()) == ([1, 0], [5, 0])
    assert carry.tolist() == [[7], [0]]
