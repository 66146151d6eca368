import gymnasium
import jax
import numpy as np
import pytest

from qwell.envs.task import Task

CLASSIC = ["CartPole-v1", "MountainCar-v0", "Acrobot-v1"]


@pytest.mark.parametrize("name", CLASSIC)
def test_a_twin_follows_gymnasium_step_by_step(name):
    twin, env, rng = Task(name).twin, gymnasium.make(name).unwrapped, np.random.default_rng(0)
    step, observe, ends = jax.jit(twin.step), jax.jit(twin.observe), 0
    observation, _ = env.reset(seed=0)
    for _ in range(3000):
        # Mostly with the motion, so that the walls, the speed limits and the goal are all met.
        action = (env.action_space.n - 1) * int(observation[-1] > 0)
        action = int(rng.integers(env.action_space.n) if rng.random() < 0.2 else action)
        state, reward, terminated, _ = step(np.float32(env.state), action, np.zeros(0))
        observation, real_reward, real_end, _, _ = env.step(action)
        np.testing.assert_allclose(observe(state)[0], observation, atol=2e-4, rtol=1e-4)
        assert (reward, terminated) == (real_reward, real_end)
        if real_end:
            ends, (observation, _) = ends + 1, env.reset()
    assert ends > 5


@pytest.mark.parametrize("name", CLASSIC)
def test_a_twin_starts_where_gymnasium_does(name):
    twin, env = Task(name).twin, gymnasium.make(name).unwrapped
    real = np.array([(env.reset(seed=seed), env.state)[1] for seed in range(500)])
    for uniform, extreme in ((0, real.min(0)), (1, real.max(0))):
        assert np.asarray(twin.reset(np.full(twin.reset_draws, uniform))) == pytest.approx(
            extreme, abs=0.004
        )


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


@pytest.mark.parametrize(
    "changed",
    [
        lambda: Task("CartPole-v1", {"sutton_barto_reward": True}),
        lambda: Task("CartPole-v1", max_episode_steps=50),
        lambda: Task("Taxi-v4", {"fickle_passenger": True}),
        lambda: Task(gymnasium.wrappers.ClipReward(gymnasium.make("CartPole-v1"), 0, 0.5)),
    ],
)
def test_a_changed_task_has_neither_twin_nor_threshold(changed):
    assert (changed().twin, changed().threshold) == (None, None)


def test_an_instance_or_a_factory_is_never_replaced_by_a_twin():
    assert Task(gymnasium.make("CartPole-v1")).twin is None
    assert Task(lambda: gymnasium.make("CartPole-v1")).twin is None
