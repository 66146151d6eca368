"""Bounds, limits and changed settings that could mislead a run silently."""

import numpy as np
import pytest
from gymnasium import spaces
from probes import Fork, Scripted

import qwell


def test_bounds_that_are_too_narrow_do_not_fold_every_state_into_one():
    rng, state = np.random.default_rng(0), np.zeros(1)

    def script(age, action):
        reward, state[0] = float(action == (state[0] > 50)), rng.choice([10, 90])
        return state, reward, True, False, {}

    assert (
        qwell.train(
            Scripted(script, spaces.Box(0, 1, (1,))), algo="q-learning", steps=500
        ).score.mean
        == 1
    )
    assert not qwell.check(
        Scripted(lambda t, a: ([t], 0, t == 5, False, {}), spaces.Box(0, 2, (1,), int))
    ).ok
    with pytest.raises(qwell.InputError, match="need bounds"):
        qwell.Learner(spaces.Box(-np.inf, np.inf, (1,)), spaces.Discrete(2), features="tiles")


def test_a_run_cannot_be_resumed_or_repeated_as_something_else():
    qwell.train("FrozenLake-v1", algo="dqn", steps=200, out="run", stop_at=0, report=False)
    for change in ({"env_args": {"is_slippery": False}}, {"loss": "squared"}):
        with pytest.raises(qwell.InputError, match="checkpoint was made with"):
            qwell.resume("run", **change)
    with pytest.raises(qwell.InputError, match="spells out every part of dqn"):
        qwell.train(config="run/config.toml", algo="rainbow")
    assert qwell.resume("run", steps=6000, report=False).steps == 6000


def test_an_instance_keeps_its_time_limit_and_undiscounted_counts_can_diverge():
    env = Scripted(lambda t, a: (0, 1, False, False, {}), Fork.observation_space)
    agent = qwell.train(env, max_episode_steps=5, gamma=1.0, steps=1000)
    assert qwell.evaluate(agent, env, 2).mean == 5
    assert "divergence" in [finding.kind for finding in agent.findings]
