import pytest
from probes import training_of

import qwell


@pytest.mark.parametrize(
    ("env", "settings", "shape"),
    [
        ("Taxi-v4", {}, (500, 6)),
        ("Blackjack-v1", {}, (704, 2)),
        ("qwell/HeatPump-v0", {}, (23_040 // 5, 5)),
        ("MountainCar-v0", {"grid_step": [0.1, 0.01]}, (19 * 15, 3)),
    ],
)
def test_table_sizes(env, settings, shape):
    assert training_of(env, algo="q-learning", **settings).policy()[1]["weights"].shape == (
        1,
        *shape,
    )


def test_features_too_many_to_hold_are_refused():
    with pytest.raises(qwell.InputError, match="Lower bins"):
        qwell.train("Acrobot-v1", algo="sarsa", features="tiles", bins=100)
