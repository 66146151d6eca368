import runpy

import gymnasium
import pytest

from engine.fingerprint.shop import SIMULATOR, write
from qwell.engine.fingerprint.bytecode import SimulatorCode, is_users_file


def code_of(source):
    write(source)
    return SimulatorCode([runpy.run_path("shop.py")["Shop"]])


def test_the_code_of_a_step_is_read_and_rendering_is_not():
    code = code_of(SIMULATOR)
    assert {("Shop.step", "0.25"), ("Shop.step", "-="), ("FINE", "40")} <= set(code.terms)
    assert "64" not in {term for _, term in code.terms}
    assert code.attributes_assigned == {"time", "episodes"}


@pytest.mark.parametrize(
    ("call", "is_random"), [("np.ones(4)", False), ("np.random.default_rng().beta(1, 1)", True)]
)
def test_a_constructor_that_draws_is_told_from_one_that_does_not(call, is_random):
    code = code_of(SIMULATOR.replace("np.loadtxt(prices)", call))
    assert code.constructor_is_random == is_random


def test_installed_code_is_not_the_users():
    assert is_users_file(__file__)
    assert not is_users_file(gymnasium.__file__)
    assert not is_users_file(runpy.__file__)
