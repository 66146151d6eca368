from probes import config_of

from qwell import algorithms, parts, presets
from qwell.presets.image_settings import preprocessing_settings
from qwell.presets.traits import Traits
from qwell.presets.translation import GivenAlgorithm


def test_atari_gets_the_papers_settings_and_other_images_a_smaller_network():
    atari = config_of(Traits(9000, image_side=84, atari=True), algo="dqn")
    assert (atari.convolutions, atari.frame_stack, atari.target_every) == ("dqn-2015", 4, 10_000)
    camera = config_of(Traits(9000, image_side=84), algo="dqn")
    assert (camera.convolutions, camera.frame_stack) == ("small", 1)


def test_an_algorithm_with_convolutions_has_its_images_resized_as_a_preset_has():
    def size(**given):
        return preprocessing_settings(given, lambda: False)["picture_size"]

    own = algorithms.QLearning(network=parts.Network(parts.CNN("dqn-2015")))
    assert size(**GivenAlgorithm(own, "own").settings) == size(algo="dqn") == 84
    assert size(**GivenAlgorithm(presets.dqn(), "own").settings) is None
