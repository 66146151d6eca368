import numpy as np
import pytest

import qwell
from qwell.config import checked


def test_text_and_arrays_become_a_settings_own_type():
    given = {"gamma": "0.5", "hidden": np.array([8, 4]), "bins": 3, "clip_norm": None, "seed": None}
    assert checked(given) == {"gamma": 0.5, "hidden": (8, 4), "bins": (3,), "clip_norm": "none"}


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"lr": 0.1}, "learning_rate"),
        ({"gamma": 1.5}, "gamma=1.5 is impossible"),
        ({"stop_at": np.inf}, "finite"),
        ({"loss": "cubed"}, "Choose from squared, huber, or name your own"),
    ],
)
def test_a_refusal_says_what_is_possible(given, message):
    with pytest.raises(qwell.InputError, match=message):
        checked(given)
