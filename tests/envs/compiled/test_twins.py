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


@pytest.mark.parametrize("name", ["Pendulum-v1", "MountainCarContinuous-v0"])
def test_a_continuous_twin_follows_gymnasium_at_every_level(name):
    task, env, rng = Task(name), gymnasium.make(name).unwrapped, np.random.default_rng(0)
    step, observe, rewards = jax.jit(task.twin.step), jax.jit(task.twin.observe), []
    observation, _ = env.reset(seed=0)
    for _ in range(1000):
        level = int(rng.integers(17)) if rng.random() < 0.3 else 16 * int(observation[-1] > 0)
        first, second = env.state
        start = np.float32([(first + np.pi) % (2 * np.pi) - np.pi, second])
        state, reward, terminated, _ = step(start, level, np.zeros(0))
        observation, real_reward, real_end, _, _ = env.step(task.layout.actions.element(level))
        np.testing.assert_allclose(observe(state)[0], observation, atol=2e-4)
        assert (reward, terminated) == (pytest.approx(real_reward, abs=1e-3), real_end)
        rewards.append(real_reward)
        if real_end:
            observation, _ = env.reset()
    assert np.ptp(rewards) > 10
