import pytest
from report_helpers import CORRIDOR

import qwell


def test_the_corridors_values_are_powers_of_gamma_and_are_saved():
    qwell.solve(CORRIDOR, gamma=0.5, out="run")
    _, values = qwell.load("run").q_table()
    assert values[:5, 1].tolist() == pytest.approx([1 / 16, 1 / 8, 1 / 4, 1 / 2, 1])


def test_a_setting_of_training_is_refused():
    with pytest.raises(qwell.InputError, match="learning_rate does not apply to solving"):
        qwell.solve(CORRIDOR, learning_rate=0.1)
