import numpy as np
import pytest

import qwell
from qwell.envs.model import from_table


def test_frozen_lake_has_its_published_value():
    assert qwell.solve("FrozenLake-v1", 0.99).q_values(0).max() == pytest.approx(0.542, abs=1e-3)


@pytest.mark.parametrize(
    ("outcomes", "cause"),
    [
        ([(2, 0, 0, False), (-1, 0, 0, False)], "a negative probability"),
        ([(1, 0, np.nan, False)], "a reward that is not finite"),
        ([(1, 7, 0, False)], "a next state outside"),
        ([(1, 0)], "must list"),
        ([], "no entry"),
    ],
)
def test_a_faulty_table_is_refused(outcomes, cause):
    with pytest.raises(qwell.InputError, match=cause):
        from_table({0: {0: outcomes}}, range(1), range(1), None)


def test_an_action_without_outcomes_is_illegal():
    model = from_table({0: {0: [(1, 0, 1, False)]}}, range(1), range(2), [1])
    assert model.is_deterministic
    assert model.action_values(0.5)[0] == pytest.approx([2, -np.inf])
