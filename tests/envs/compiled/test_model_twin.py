import jax
import numpy as np
import pytest

from qwell.envs.task import Task


@pytest.mark.parametrize("name", ["FrozenLake-v1", "Taxi-v4", "qwell/HeatPump-v0"])
def test_a_model_twin_has_the_odds_of_p(name):
    task, grid = Task(name), np.arange(0.5, 2000, dtype=np.float32)[:, None] / 2000
    twin, env = jax.device_put(task.twin), task.env.unwrapped
    step = jax.jit(jax.vmap(twin.step, (None, None, 0)))
    for seed in range(5):
        observation, info = env.reset(seed=seed)
        state, action = int(getattr(env, "s", getattr(env, "state", 0))), seed % 4
        row, mask = twin.observe(np.int32(state))
        assert (row + task.layout.observations.start == observation).all()
        assert mask is None or (mask == info["action_mask"]).all()
        following, reward, _, _ = step(state, action, grid)
        chances, states, rewards, _ = zip(*env.P[state][action], strict=True)
        expected = np.bincount(states, chances, task.model.states)
        assert np.bincount(following, minlength=len(expected)) / 2000 == pytest.approx(
            expected, abs=0.002
        )
        assert reward.mean() == pytest.approx(np.dot(chances, rewards), abs=0.002)
    starts = np.asarray(jax.vmap(twin.reset)(grid))
    assert set(starts) == set(np.flatnonzero(env.initial_state_distrib))
