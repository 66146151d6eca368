import jax
import numpy as np
import pytest

from algorithms.tiny import start, tiny
from qwell import parts


def test_only_a_windows_first_step_is_learnt_from_and_padding_is_not():
    algorithm = tiny(target=parts.NStep(2), batch_size=3)
    state, schedule = start(algorithm)
    steps = algorithm.example_rollout()._replace(
        is_first=None,
        reward=np.float32([[1], [2], [3], [4]]),
        is_padding=np.bool_([[0], [1], [0], [0]]),
    )
    state = state._replace(replay=state.replay._replace(steps=steps))

    def rewards_and_losses(state):
        batch = algorithm.batch(state, schedule, state.parameters["weights"], np.int32([0, 1, 2]))
        return batch.learnt.reward, algorithm.loss(
            batch, [batch.predictions[0][..., 0, :] + 2]
        ).loss

    rewards, losses = jax.jit(rewards_and_losses)(state)
    assert rewards.tolist() == [[1, 2, 3]]
    assert losses.tolist() == pytest.approx([2, 0, 2])
