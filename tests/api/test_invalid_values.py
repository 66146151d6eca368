"""Qwell never learns from invalid values, and says where they came from."""

from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium import spaces
from probes import Fork, JaxFork, Scripted

import qwell
from qwell.envs.builtin.textbook import Baird


def breaking(at=37, **bad):
    """Sound until step `at` of an episode."""

    def script(age, action):
        sound = {"observation": [0.0, age / 100], "reward": 1.0, "mask": [1, 1]}
        now = sound | bad if age == at else sound
        return (
            np.array(now["observation"]),
            now["reward"],
            False,
            False,
            {"action_mask": now["mask"]},
        )

    return Scripted(script, spaces.Box(-100, 100, (2,)))


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        ({"observation": [0, np.nan]}, r"observation\[1\] is nan"),
        ({"observation": [-np.inf, 0]}, r"observation\[0\] is -inf"),
        ({"observation": [1.0]}, r"observation has shape \(1,\)"),
        ({"observation": ["a", "b"]}, "observation is"),
        ({"reward": np.inf}, "the reward is inf"),
        ({"reward": None}, "the reward is None"),
        ({"mask": [0, 0]}, "the action mask allows no action"),
        ({"mask": [1, 1, 1]}, "the action mask has 3 flags"),
    ],
)
def test_garbage_stops_the_run_with_its_step_and_field(bad, cause):
    with pytest.raises(qwell.InputError, match=f"At step 37 of training, {cause}"):
        qwell.train(breaking(**bad))
    with pytest.raises(qwell.InputError, match=f"At step 3[78] of an evaluation episode, {cause}"):
        qwell.evaluate(lambda seen: 0, breaking(**bad))
    assert not qwell.check(breaking(**bad)).ok


def test_garbage_stops_the_compiled_loop_too():
    class Broken(JaxFork):
        def reward(self, state, action, next_state, rng, params=None):
            return jnp.where(state[0] == 1, jnp.nan, 0)

    with pytest.raises(qwell.InputError, match=r"At step \d+ of training, the reward is NaN"):
        qwell.train(Broken)


def test_an_index_outside_its_space_is_refused():
    env = Scripted(lambda t, a: (t, 0, False, False, {}), spaces.Discrete(5))
    with pytest.raises(qwell.InputError, match="At step 5 of training, observation is 5"):
        qwell.train(env)


def test_the_last_good_checkpoint_outlives_a_nan(cli):
    Path("late.py").write_text(
        "from api.test_invalid_values import breaking\n"
        "def Late(): return breaking(260, reward=float('nan'))\n"
    )
    ran = cli(
        "train late.py:Late --out run --checkpoint-every 2000 --steps 90000 --evaluate-every 0"
    )
    assert (ran.status, ran.err.count("\n")) == (2, 1)
    assert "At step 5181 of training, the reward is nan" in ran.err
    assert qwell.load("run").steps == 4000


def test_values_beyond_what_the_rewards_allow_are_reported():
    settings = {"features": Baird.features, "initial_value": 1, "max_episode_steps": 1}
    agent = qwell.predict("qwell/Baird-v0", lambda state: 1, steps=5000, **settings).agent
    assert "divergence" in [finding.kind for finding in agent.findings]


def test_values_that_stop_being_numbers_stop_the_run():
    with pytest.raises(qwell.RunError, match="Lower learning_rate"):
        qwell.train(
            Fork, algo="dqn", loss="squared", optimizer="sgd", learning_rate=1e6, steps=5000
        )
