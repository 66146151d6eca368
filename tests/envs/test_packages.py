import sys
from types import SimpleNamespace
from typing import NamedTuple

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import qwell
from qwell.envs import sources


def spec(fields=None, **attributes):
    return SimpleNamespace(_specs=fields or {}, generate_value=None, **attributes)


class Seen(NamedTuple):
    left: jax.Array
    action_mask: jax.Array


class Step(NamedTuple):
    observation: Seen
    reward: jax.Array
    discount: jax.Array

    def last(self):
        return self.discount == 0


class Countdown:
    """In Jumanji's protocol. Action 2 would pay most but is masked, as all are at the end."""

    action_spec = spec(num_values=3, dtype=np.int32)
    observation_spec = spec(
        {
            "left": spec(shape=(), dtype=np.int32, minimum=0, maximum=2),
            "action_mask": spec(shape=(3,), dtype=bool),
        }
    )

    def _timestep(self, left, reward):
        mask = jnp.array([True, True, False]) & (left == 2)
        return left, Step(Seen(left, mask), jnp.float32(reward), jnp.float32(left > 0))

    def reset(self, key):
        return self._timestep(jnp.int32(2), 0)

    def step(self, left, action):
        return self._timestep(left - 1, action)


def test_a_jumanji_id_is_found_and_its_masks_are_obeyed(monkeypatch):
    package = SimpleNamespace(
        registered_environments=lambda: {"Countdown-v0"}, make=lambda name: Countdown()
    )
    monkeypatch.setitem(sys.modules, "jumanji", package)
    monkeypatch.setattr("qwell.envs.packages.REGISTERING", [])
    agent = qwell.train("Countdown-v0", steps=4000, gamma=0.5)
    first = Countdown().reset(None)[1].observation
    assert agent.q_values(first) == pytest.approx([1, 2, -np.inf], abs=0.1)
    assert agent.score.mean == 3


def test_a_known_package_is_imported_for_an_id_that_is_not_yet_registered(monkeypatch, tmp_path):
    (tmp_path / "published.py").write_text(
        "import gymnasium\n"
        "gymnasium.register('Published-v0', 'gymnasium.envs.classic_control:CartPoleEnv')"
    )
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr("qwell.envs.packages.REGISTERING", ["not_installed", "published"])
    assert qwell.evaluate(lambda seen: 0, "Published-v0").mean < 12
    del gymnasium.registry["Published-v0"]
    assert not sources.names_code("published:Published-v0")
    assert sources.names_code("other:Published-v0")


def test_a_package_that_cannot_be_imported_is_named(monkeypatch, tmp_path):
    (tmp_path / "broken.py").write_text("import its_missing_need")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr("qwell.envs.packages.REGISTERING", ["broken"])
    monkeypatch.setattr("qwell.envs.packages.OWN_REGISTRIES", {})
    with pytest.raises(qwell.InputError, match=r"broken may have it.*its_missing_need"):
        qwell.check("Unknown-v0")
