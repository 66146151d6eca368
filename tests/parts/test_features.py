from probes import training_of

from qwell.algorithms import TemporalDifference
from qwell.parts import Features


def test_features_given_as_a_part_shape_the_weights():
    algorithm = TemporalDifference(features=Features("tiles", bins=(3, 4), tilings=2))
    weights = training_of("MountainCar-v0", algo=algorithm).policy()[1]["weights"]
    assert weights.shape == (1, 2 * 4 * 5, 3)
