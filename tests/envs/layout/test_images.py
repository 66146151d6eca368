import numpy as np
import pytest
from gymnasium import spaces

from qwell.envs.layout.images import Downsampler, image_of, wants_convolutions


def pixels(*shape):
    return spaces.Box(0, 255, shape, np.uint8)


@pytest.mark.parametrize(("shape", "lead", "trail"), [((20, 30, 3), 1, 3), ((3, 20, 30), 3, 1)])
def test_channels_may_come_first_or_last(shape, lead, trail):
    image = image_of(pixels(*shape))
    assert (image.lead, image.height, image.width, image.trail) == (lead, 20, 30, trail)


def test_a_small_matrix_is_not_convolved_unasked():
    assert wants_convolutions(pixels(28, 28))
    assert not wants_convolutions(pixels(27, 27))
    assert not wants_convolutions(spaces.Box(0, 1, (28, 28)))


def test_downsampling_averages_blocks():
    image = np.tile(np.uint8([[0, 10], [20, 31]]), (14, 14))
    downsample = Downsampler.of(pixels(28, 28), 14)
    small = downsample(image.reshape(1, -1))
    assert small.tolist() == [[15] * 196]
    assert downsample.enlarge(small).shape == (28, 28)
    assert Downsampler.of(pixels(28, 28), 15) is None
