import numpy as np
import pytest

from qwell.display import charts


@pytest.mark.parametrize("values", [[0, 0], [1e-30, 1e30], [np.nan, 1], [-np.inf, np.inf], [5]])
def test_charts_take_any_numbers(values):
    assert "nan" not in charts.plot([charts.Series("x", range(len(values)), values)], log=True)


@pytest.mark.parametrize(
    ("value", "shown"), [(-1e-5, "−1e-05"), (12345.6, "12,346"), (np.nan, "–"), (None, "–")]
)
def test_numbers_are_short(value, shown):
    assert charts.number(value) == shown


def test_ticks_are_round_numbers_at_their_places():
    scale = charts.Scale([0, 5000], 0, 106)
    positions, labels = zip(*scale.ticks(), strict=True)
    assert labels == ("0", "1k", "2k", "3k", "4k", "5k")
    assert positions == pytest.approx([3, 23, 43, 63, 83, 103])
