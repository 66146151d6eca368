from functools import partial

import numpy as np
import pytest
from gymnasium import spaces
from probes import Scripted, config_of, training_of

from qwell.presets.resolving import resolve
from qwell.presets.traits import Traits


def test_auto_goes_by_the_hardware_and_the_length_of_episodes():
    def recipe(**traits):
        config = config_of(Traits(100, **{"image_side": 42} | traits))
        return config.convolutions, config.replay

    assert recipe(longest_episode=lambda: 20_000) == ("patches", True)
    assert recipe(longest_episode=lambda: 20_000, accelerator=True) == ("dqn-2015", False)
    assert recipe(longest_episode=lambda: 100) == ("small", True)
    assert recipe(image_side=10) == ("board", True)


@pytest.mark.parametrize("atari", [False, True])
def test_a_game_that_pays_random_play_does_not_hold_its_actions(atari):
    game = Traits(100, image_side=42, atari=atari, longest_episode=lambda: 27_000)
    assert not config_of(game).hold_actions


def test_a_table_of_readings_is_no_image():
    space = spaces.Box(-1, 1, (100, 5))
    training = training_of(
        partial(Scripted, lambda *_: (np.zeros((100, 5)), 0, 1, 0, {}), space), frame_stack=2
    )
    assert (training.task.layout.width, training.algorithm.q.preprocessor.images) == (500, ())
    assert (training.config.convolutions, training.config.picture_size) == ("none", None)


@pytest.mark.parametrize("began_on_accelerator", [False, True])
def test_a_games_stored_settings_do_not_depend_on_the_recipe_of_the_day(began_on_accelerator):
    game = partial(Traits, 100, image_side=42, atari=True, longest_episode=lambda: 27_000)
    stored = resolve({}, game(accelerator=began_on_accelerator)).as_table()
    assert resolve(stored, game(accelerator=not began_on_accelerator)).as_table() == stored


def test_a_games_recipe_gives_way_to_the_users_settings():
    game = Traits(100, image_side=42, atari=True, longest_episode=lambda: 27_000)
    assert config_of(game, replay=False, rollout=8).trace_decay == 0.7
    assert config_of(game, importance_start=0.6).importance_end == 1
