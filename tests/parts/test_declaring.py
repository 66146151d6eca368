import equinox as eqx

from qwell.algorithms import QLearning
from qwell.parts import MLP, Adam, Custom, Network, NStep
from qwell.parts.declaring import is_users, parts_of


def test_algorithms_that_differ_only_in_rates_share_their_programs():
    assert len({QLearning(), QLearning(gamma=0.5, optimizer=Adam(0.1))}) == 1
    assert QLearning() != QLearning(target=NStep(2))


def test_a_users_module_class_is_found_and_not_looked_into():
    class Model(eqx.Module):
        layers: list

    network = Network(MLP(()), head=Custom(make=Model))
    assert list(filter(is_users, parts_of(network))) == [Model]
    assert not any(map(is_users, parts_of(QLearning())))
