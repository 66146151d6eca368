import sys
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import cloudpickle
import equinox as eqx
import jax
import numpy as np
import optax
import pytest

from qwell.engine.fingerprint.differences import differences, sentences
from qwell.engine.fingerprint.user_parts import measure_parts

RULE = """
from dataclasses import dataclass

import jax
import jax.numpy as jnp

BONUS = 0.5

@jax.jit
def soften(values, sharpness=3):
    return jnp.clip(jax.nn.softmax(sharpness * values), min=0.01)

@dataclass(frozen=True)
class Soft:
    temperature: float = 1.0
    double: bool = True

    @property
    def scale(self):
        return 1 / self.temperature

    def target(self, reward, discount, values):
        best = values.max() if self.double else soften(values * self.scale) @ values
        return reward + BONUS + discount * best
"""


def rule(source=RULE, file="rule.py"):
    Path(file).write_text(source)
    namespace = {"__name__": "__main__"}
    exec(compile(source, file, "exec"), namespace)
    return namespace["Soft"]()


def changes(old, new):
    return " ".join(sentences(differences(measure_parts(old), measure_parts(new))))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("float = 1.0", "float = 2.0", "Soft.temperature is 2.0, not 1.0"),
        ("values.max()", "values.mean()", "Soft.target was edited"),
        ("if self.double", "if not self.double", "Soft.target was edited"),
        ("reward + BONUS + discount", "discount + BONUS + reward", "Soft.target was edited"),
        ("BONUS = 0.5", "BONUS = 0.6", "Soft.target.BONUS is 0.6, not 0.5"),
        ("1 / self", "2 / self", "Soft.scale was edited"),
        ("min=0.01", "max=0.01", "Soft.target.soften was edited"),
        ("sharpness=3", "sharpness=4", "Soft.target.soften.defaults is (4,), not (3,)"),
        ("    @property", "    def loss(self): ...\n    @property", "Soft was edited"),
    ],
)
def test_an_edit_to_a_field_or_to_code_is_named(old, new, message):
    edited = rule(RULE.replace(old, new))
    assert changes([rule()], [edited]) == f"Your algorithm has changed: {message}."


def test_comments_layout_local_names_and_a_move_are_no_change():
    edited = RULE.replace(
        "        best =", '        """Soft."""\n        # A note.\n        best ='
    )
    edited = edited.replace(
        "reward + BONUS + discount * best", "(reward\n+ BONUS + discount * best)"
    )
    assert changes([rule()], [rule(edited.replace("best", "top"), "moved.py")]) == ""


def test_a_part_that_was_sent_to_a_worker_is_the_same():
    source = RULE.replace("@jax.jit", "")
    measured = measure_parts([part := rule(source)])
    assert measure_parts([cloudpickle.loads(cloudpickle.dumps(part))]) == measured


def test_code_is_followed_into_the_users_other_files(monkeypatch):
    def measured(bonus):
        module = type(sys)("bonuses")
        vars(module).update(__file__="bonuses.py", BONUS=bonus)
        monkeypatch.setitem(sys.modules, "bonuses", module)
        source = RULE.replace("BONUS = 0.5", "import bonuses").replace("BONUS", "bonuses.BONUS")
        return [rule(source)]

    assert "bonuses.BONUS is 2, not 1" in changes(measured(1), measured(2))


@dataclass
class Holder:
    held: object


class Scaled(eqx.Module):
    scale: float

    def __call__(self, x):
        return self.scale * x


@pytest.mark.parametrize(
    "make",
    [
        lambda x: Holder(x),
        lambda x: {"rates": [1, x]},
        lambda x: {f"rate {x}": 1},
        lambda x: np.full(3, x),
        lambda x: np.ones(3) if x == 1 else None,
        lambda x: lambda: x,
        lambda x: partial(max, x),
        lambda x: jax.nn.relu if x == 1 else jax.nn.tanh,
        lambda x: optax.adam(x / 1000),
        jax.random.key,
        Scaled,
    ],
)
def test_a_field_may_hold_containers_arrays_functions_and_library_objects(make):
    assert changes([Holder(make(1))], [Holder(make(1))]) == ""
    assert "Holder.held" in changes([Holder(make(1))], [Holder(make(2))])


def test_parts_of_one_class_are_told_apart_and_may_hold_themselves():
    looped = Holder(None)
    looped.held = looped
    assert "Holder[0].held is 2, not 1" in changes([Holder(1), looped], [Holder(2), looped])
    assert "the list of parts" in changes([looped], [looped, Scaled(1)])
