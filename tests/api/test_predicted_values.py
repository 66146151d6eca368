"""`predict` finds a policy's true values, by each of its methods."""

import numpy as np
import pytest

import qwell
from qwell.envs.task import Task


@pytest.mark.parametrize(
    "settings",
    [
        {"method": "td"},
        {"method": "td", "trace_decay": 0.7},
        {"method": "td", "features": "tiles"},
        {"method": "td", "hidden": [16]},
        {"method": "monte-carlo"},
        {"method": "monte-carlo", "features": "rbf"},
        {"method": "monte-carlo", "hidden": [16], "n_step": 50, "steps": 80_000},
        {"method": "lstd"},
        {"method": "least-squares-mc", "steps": 20_000},
    ],
)
def test_prediction_finds_the_random_policys_values(settings):
    exact = Task("qwell/Corridor-v0").model.action_values(0.9, np.full((6, 2), 0.5)).mean(-1)
    values = qwell.predict("qwell/Corridor-v0", gamma=0.9, **{"steps": 30_000} | settings)
    assert [values(state) for state in range(5)] == pytest.approx(exact[:5], abs=0.04)


def test_prediction_follows_the_given_policy():
    values = qwell.predict("qwell/Corridor-v0", lambda state: 1, "lstd", gamma=0.9, steps=200)
    assert [values(state) for state in range(5)] == pytest.approx([0.6561, 0.729, 0.81, 0.9, 1])
