import subprocess
import sys
from collections.abc import Sequence
from typing import Annotated, Any, Literal, Union, get_args, get_origin, get_type_hints

import equinox as eqx
import jax
import optax
import pytest
from numpy.typing import ArrayLike

from qwell.algorithms import Algorithm
from qwell.config import FIELDS, choices
from qwell.config.keywords import Settings, SettingsWithSeeds

HINTS = get_type_hints(
    SettingsWithSeeds,
    localns={
        "eqx": eqx,
        "jax": jax,
        "optax": optax,
        "ArrayLike": ArrayLike,
        "Algorithm": Algorithm,
    },
)


def alternatives(hint):
    """The members of a union, without their ranges."""
    members = get_args(hint) if get_origin(hint) in (Union, type(int | str)) else [hint]
    return [get_args(each)[0] if get_origin(each) is Annotated else each for each in members]


def test_every_setting_is_a_keyword_and_none_is_required():
    assert Settings.__optional_keys__ == FIELDS.keys() - {"env", "seeds"}
    assert SettingsWithSeeds.__optional_keys__ == FIELDS.keys() - {"env"}
    assert not SettingsWithSeeds.__required_keys__


@pytest.mark.parametrize("name", sorted(HINTS))
def test_a_keyword_has_the_choices_and_types_of_its_setting(name):
    field, offered = FIELDS[name], alternatives(HINTS[name])
    offered += [get_args(each)[0] for each in offered if get_origin(each) is Sequence]
    literals = [each for each in offered if get_origin(each) is Literal]
    off = ["none"] if field.metadata["optional"] else []
    assert [choice for each in literals for choice in get_args(each)] == choices(field) + off
    assert Any not in offered
    if field.metadata["code"]:
        assert str in offered
    scalars = {bool, int, float, str, type(None)} & set(alternatives(field.type))
    assert object in offered or scalars <= set(offered)


def test_the_keywords_import_neither_jax_nor_optax():
    program = "import sys, qwell.config.keywords; print({'jax', 'optax'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"
