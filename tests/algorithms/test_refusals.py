"""What cannot work is refused before training, by the part's name."""

import equinox as eqx
import jax
import numpy as np
import pytest
from probes import Fork, training_of

import qwell
from algorithms import users_parts as own
from qwell import parts
from qwell.algorithms import QLearning


def set_up(**given):
    given = {"network": parts.Network(parts.MLP(())), "normalize": False} | given
    training_of(Fork, algo=QLearning(batch_size=2, **given), envs=2, rollout=5, replay_size=200)


class Zeros(eqx.Module):
    def __call__(self, x):
        return np.zeros(3)


class MeanOnly(parts.TargetRule):
    def __call__(self, window):
        return parts.Target(window.steps.reward[: window.length])


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"target": parts.NStep(double=True), "target_network": None}, "NStep.*TargetNetwork"),
        ({"target": parts.Retrace(), "values": parts.Quantile()}, "Retrace.*Quantile"),
        ({"target": MeanOnly(), "values": parts.Categorical()}, "MeanOnly.*Categorical"),
        ({"bonus": parts.RND(), "values": parts.Categorical()}, "RND.*Categorical"),
        ({"bonus": parts.RND(), "target": parts.NStep(munchausen=True)}, "munchausen.*RND"),
        ({"values": parts.Quantile}, "values must be an instance of qwell.parts.ValueDistribution"),
        ({"replay": None}, "replay must be"),
        ({"network": parts.MLP()}, "network must be .*Network"),
        ({"network": parts.Network(core=parts.MLP())}, "network.core must be .*Core"),
        (
            {
                "network": parts.Network(parts.MLP(()), head=parts.Custom(make=lambda *_: Zeros())),
                "exploration": parts.NoisyNets(),
            },
            "NoisyNets.*Custom",
        ),
    ],
)
def test_parts_that_cannot_work_together(given, cause):
    with pytest.raises(qwell.InputError, match=cause):
        set_up(**given)


def test_convolutions_need_an_image():
    with pytest.raises(qwell.InputError, match="need an image"):
        qwell.train("CartPole-v1", convolutions="small")


def spoilt(kind, method, fault):
    """A subclass named Faulty, which passes each array that `method` gives through `fault`."""

    def call(self, *arguments):
        return jax.tree.map(fault, getattr(kind, method)(self, *arguments))

    return type("Faulty", (kind,), {method: call})


def with_extra_axis(x):
    return x[..., None] if hasattr(x, "shape") else x


def in_numpy(x):
    return np.asarray(x) if hasattr(x, "shape") else x


@pytest.mark.parametrize(
    ("fault", "cause"), [(with_extra_axis, "Faulty gives"), (in_numpy, "Faulty cannot be compiled")]
)
@pytest.mark.parametrize(
    ("place", "kind", "method"),
    [
        ("encoder", own.Tanh, "__call__"),
        ("core", own.Leaky, "step"),
        ("head", parts.Head, "__call__"),
        ("values", own.Absolute, "mean"),
        ("values", own.Absolute, "backup"),
        ("values", own.Absolute, "loss"),
        ("target", parts.NStep, "__call__"),
        ("target", parts.NStep, "policy"),
        ("replay", own.Newest, "sample"),
        ("replay", own.Newest, "update"),
        ("exploration", parts.EpsilonGreedy, "select"),
        ("bonus", own.Two, "reward"),
        ("optimizer", parts.SGD, "step"),
    ],
)
def test_a_users_part_of_the_wrong_shape_or_in_numpy(place, kind, method, fault, cause):
    given = {place: spoilt(kind, method, fault)()}
    if place in ("encoder", "core", "head"):
        given = {"network": parts.Network(**given)}
    with pytest.raises(qwell.InputError, match=cause):
        set_up(**given)


def test_a_users_part_that_cannot_be_built():
    class Unbuilt(own.Tanh):
        def build(self, shapes, rng):
            return parts.Linear.random(shapes, 4, rng)

    with pytest.raises(qwell.InputError, match="Your Unbuilt"):
        set_up(network=parts.Network(Unbuilt()))


@pytest.mark.parametrize("method", ["act", "update"])
def test_a_users_algorithm_of_the_wrong_shape(method):
    with pytest.raises(qwell.InputError, match="Faulty gives"):
        training_of(Fork, algo=spoilt(own.Table, method, with_extra_axis)())


def test_a_users_epsilon_of_the_wrong_shape():
    class Constant(parts.EpsilonGreedy):
        def epsilon(self, timeline, values, num_envs):
            return 0.1

    with pytest.raises(qwell.InputError, match="Your Constant"):
        set_up(exploration=Constant())


def test_a_subclass_whose_defaults_would_be_lost_is_refused():
    class Undecorated(parts.NStep):
        n: int = 3

    with pytest.raises(qwell.InputError, match=r"Undecorated needs @dataclass"):
        qwell.algorithms.QLearning(target=Undecorated())


def test_an_impossible_field_is_refused_as_its_setting_is():
    with pytest.raises(qwell.InputError, match=r"n_step=0\.9 is impossible"):
        training_of(Fork, algo=qwell.algorithms.QLearning(target=parts.NStep(0.9)))


def test_a_fault_is_named_with_its_method_and_line():
    class Careless(parts.NStep):
        def policy(self, following):
            return following.nothing

    with pytest.raises(qwell.InputError, match=r"Careless cannot .* in policy, at .*\.py:\d+"):
        training_of(Fork, algo=qwell.algorithms.QLearning(target=Careless()))
