from functools import partial

import pytest
from probes import Fork

from qwell.config import code_name, last_name, parse_literal, storable


@pytest.mark.parametrize("arguments", [{"size": (2, 3)}, {"map": None}, {"costs": {1: 2.0}}])
def test_arguments_that_toml_would_change_are_stored_as_a_literal(arguments):
    assert parse_literal(storable(arguments)) == arguments


def test_code_is_recorded_by_name_with_a_partials_arguments():
    name = code_name(partial(Fork, scale=2))
    assert name == "<probes:Fork{'scale':2}>"
    assert last_name(code_name(Fork)) == last_name("probes.py:Fork") != last_name(name)
