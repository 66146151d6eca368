import numpy as np
import pytest

from qwell.engine.fingerprint.behaviour import summary, table


def test_a_summary_is_the_one_that_stored_fingerprints_hold():
    weights = 1 + np.array([4001, 5997]) / 5003
    np.testing.assert_allclose(
        summary(np.array([2.0, -3.0])), [2 * weights[0], 0, 0, 3 * weights[1]]
    )


def test_a_summary_is_small_and_notices_two_values_that_change_places():
    values = np.arange(10_000.0)
    swapped = values.copy()
    swapped[[0, 256]] = 256, 0
    assert len(summary(values)) == 512
    assert not np.allclose(summary(values), summary(swapped), rtol=1e-6)


@pytest.mark.parametrize("value", [[1, 2], (1.0, 2.0), {"a": 1, "b": 2}])
def test_numbers_are_the_same_table_in_any_container(value):
    np.testing.assert_array_equal(table(value), table(np.array([1, 2])))


@pytest.mark.parametrize("value", ["text", ["a", "b"], 3, [3]])
def test_text_and_lone_numbers_are_no_table(value):
    assert table(value) is None
