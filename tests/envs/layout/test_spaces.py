import json

import numpy as np
from gymnasium import spaces

from qwell.envs.layout.spaces import describe, rebuild


def test_a_description_is_plain_json_even_with_infinite_bounds():
    space = spaces.Dict(a=spaces.Box(-np.inf, np.float32([1, np.inf])), b=spaces.Discrete(2))
    assert rebuild(json.loads(json.dumps(describe(space), allow_nan=False))) == space


def test_another_librarys_space_is_known_by_its_name():
    class Discrete:
        n = 3

    assert rebuild(describe(Discrete())) == spaces.Discrete(3)
