import gymnasium
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import SyncVectorEnv
from probes import Fork, JaxFork
from simulators import Counted, Simulator

import qwell
from qwell.envs.adapters import AtariAdapter, JaxAdapter, SingleAdapter, VectorAdapter
from qwell.envs.independence import Dependence
from qwell.envs.task import Task


def pair(env=Simulator):
    return SyncVectorEnv([env] * 2)


@pytest.mark.parametrize(
    ("source", "kind", "fixed_num_envs", "can_use_workers", "can_reopen"),
    [
        (Simulator, SingleAdapter, None, True, True),
        (Simulator(), SingleAdapter, 1, False, False),
        (pair, VectorAdapter, 2, False, False),
        (JaxFork, JaxAdapter, None, False, False),
        ("ALE/Pong-v5", AtariAdapter, None, False, False),
    ],
)
def test_each_kind_says_what_it_can_do(source, kind, fixed_num_envs, can_use_workers, can_reopen):
    with Task(source) as task:
        adapter = task.adapter
        assert type(adapter) is kind
        assert adapter.fixed_num_envs == fixed_num_envs
        assert (adapter.can_use_workers, adapter.can_reopen) == (can_use_workers, can_reopen)
        assert len(task.make_vector_env(3, for_training=True).views) == (fixed_num_envs or 3)


@pytest.mark.parametrize(
    ("source", "layers"),
    [
        (lambda: gymnasium.wrappers.TimeLimit(Fork(), 4), [gymnasium.wrappers.TimeLimit, Fork]),
        (pair, [SyncVectorEnv, Simulator]),
        (JaxFork, [JaxFork]),
    ],
)
def test_the_layers_lead_to_the_users_own_class(source, layers):
    assert list(map(type, Task(source).adapter.layers())) == layers


def test_reopening_replaces_the_first_instance():
    task = Task(Simulator)
    first = task.env
    task.reopen()
    assert task.adapter.layers() == [task.env] != [first]


def test_a_simulator_with_one_licence_is_never_reopened():
    with Task(Counted, {"licences": Counted.alive + 1}) as task:
        assert task.dependence is Dependence.SINGLE
        assert task.is_given
        assert not task.can_reopen


def test_offsets_reach_a_jax_environments_own_rows():
    class Wide(JaxFork):
        observation_space = spaces.Box(-np.inf, np.inf, ())

    adapter = Task(Wide).adapter
    adapter.set_offsets(np.array([5.0]))
    assert adapter.layout.observations.start.tolist() == [5]
    assert adapter.compiled_env.observe((None, jnp.float32(7), None))[0].tolist() == [2]


@pytest.mark.parametrize(
    ("source", "settings", "cause"),
    [
        (pair, {"max_episode_steps": 5}, "cannot be added to a vector environment"),
        ("ALE/Pong-v5", {"goal": "lives"}, "Leave goal unset"),
    ],
)
def test_a_setting_that_a_kind_cannot_honour_is_refused(source, settings, cause):
    with pytest.raises(qwell.InputError, match=cause):
        Task(source, **settings)
