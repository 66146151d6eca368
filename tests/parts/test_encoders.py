import numpy as np

from qwell.parts import CNN, InputShapes, Network
from qwell.parts.flat import Flattening


def test_the_2015_network_has_the_papers_size():
    network, shapes = Network(CNN("dqn-2015", (512,))), InputShapes(((84, 84, 4),), 0)
    flattening = Flattening(lambda rng: network.build(shapes, 18, 1, rng))
    assert flattening.size == len(flattening.random(np.random.default_rng(0))) == 1_693_362


def test_an_image_too_small_for_the_design_is_treated_as_a_board():
    assert CNN("dqn-2015").stages(InputShapes(((10, 10, 4),), 0)) == [[(10, 10, 4), (8, 8, 16)]]
