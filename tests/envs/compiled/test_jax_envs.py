import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium import spaces
from probes import JaxFork

import qwell
from qwell.envs.compiled.jax_envs import as_jax_env, sharing

DATE = 20_240_101


def test_a_jax_environments_dates_are_centred_before_the_cast():
    class Days:
        observation_space = spaces.Box(DATE, DATE + 3, (1,), np.int32)
        action_space = spaces.Discrete(2)

    observe = jax.jit(as_jax_env(Days(), None).observe)
    rows = [observe((None, jnp.array([DATE + k], jnp.int32), None))[0] for k in range(4)]
    assert np.ravel(rows).tolist() == [0, 1, 2, 3]


def test_gymnax_trains_in_the_compiled_loop():
    gymnax = pytest.importorskip("gymnax")
    agent = qwell.train(gymnax.make("CartPole-v1"), stop_at=475)
    assert qwell.evaluate(agent, "CartPole-v1", 20).mean >= 450


def test_equal_environments_are_shared_only_within_a_study():
    with sharing("one"):
        first = as_jax_env(JaxFork(), None)
        assert as_jax_env(JaxFork(), None) is first
    with sharing("another"):
        assert as_jax_env(JaxFork(), None) is not first
    assert as_jax_env(JaxFork(), None) is not as_jax_env(JaxFork(), None)
