"""Large images are shrunk, and kept as bytes."""

import numpy as np
import pytest
from gymnasium import spaces
from probes import Scripted

import qwell
from qwell.envs.layout.observations import Observations


def test_shrinking_averages_blocks():
    seen = Observations(spaces.Box(0, 255, (20, 33, 3), np.uint8), picture_size=10)
    image, row = seen.space.sample(), np.zeros(seen.width)
    seen.write(image, row)
    means = image.reshape(10, 2, 11, 3, 3).mean((1, 3))
    assert np.abs(row - means.ravel()).max() <= 0.5
    assert seen.restore(row).shape == image.shape


@pytest.mark.parametrize("value", [0.5, 300, np.nan])
def test_a_pixel_that_no_byte_holds_is_refused(value):
    space = spaces.Box(0, 255, (9, 9, 1), np.uint8)
    env = Scripted(lambda age, action: (np.full((9, 9, 1), value), 0, True, False, {}), space)
    with pytest.raises(qwell.InputError, match=f"holds {value}"):
        qwell.train(env, steps=100)
