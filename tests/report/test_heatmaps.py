import re

import numpy as np

from qwell.report import heatmaps
from qwell.report.evidence import ValueGrid

GRID = ValueGrid(step=0, columns=3, x=None, y=None, values=[-2, 0, -np.inf], actions=[1, 0, 0])


def labels(chart):
    """Of the cells; the last text names the axis."""
    return re.findall(">([^<]*)</text>", chart)[:-1]


def test_cells_show_values_or_costs_and_an_unreachable_one_is_blank():
    assert labels(heatmaps.value_map(GRID, as_cost=False)) == ["−2", "0"]
    assert labels(heatmaps.value_map(GRID, as_cost=True)) == ["2", "0"]


def test_cells_show_the_names_of_their_actions():
    assert labels(heatmaps.policy_map(GRID, ["left", "right"])) == ["right", "left"]
