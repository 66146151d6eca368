import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.utils.env_checker import data_equivalence
from hypothesis import given
from hypothesis import strategies as st
from probes import Scripted, training_of

import qwell
from qwell.envs.layout.observations import Observations
from qwell.envs.layout.spaces import describe, rebuild
from qwell.types import input_width

LEAVES = st.sampled_from(
    [
        spaces.Discrete(4, start=-2),
        spaces.MultiDiscrete([[2, 3], [4, 5]], start=[[1, 1], [0, -3]]),
        spaces.MultiBinary([2, 2]),
        spaces.Box(-np.inf, np.inf, (3,), np.float64),
        spaces.Box(np.float32([0, -1]), np.float32([0.1, 7])),
        spaces.Box(0, 255, (2, 1, 2), np.uint8),
        spaces.Box(0, 1, (2,), bool),
        spaces.Box(-1, 1, ()),
    ]
)


SPACES = st.recursive(
    LEAVES,
    lambda parts: (
        st.lists(parts, min_size=1, max_size=3).map(spaces.Tuple)
        | st.dictionaries(st.sampled_from("xyz"), parts, min_size=1).map(spaces.Dict)
    ),
    max_leaves=5,
)


@given(SPACES, st.integers(0, 99))
def test_any_space_survives_a_row_and_a_file(space, seed):
    space.seed(seed)
    layout, observation = Observations(space), space.sample()
    row = np.empty(layout.width)
    layout.write(observation, row)
    assert layout.fault(row[None]) is None
    restored = layout.restore(row)
    assert space.contains(restored)
    assert data_equivalence(spaces.flatten(space, restored), spaces.flatten(space, observation))
    assert rebuild(describe(space)) == space


@pytest.mark.parametrize(
    ("space", "width"),
    [
        (spaces.Tuple([spaces.Discrete(32), spaces.Discrete(11), spaces.Discrete(2)]), 45),
        (spaces.MultiDiscrete([101] * 4, np.int8), 404),
    ],
)
def test_one_hot_widths(space, width):
    assert input_width(Observations(space).categories) == width


def untrained(space, actions=None):
    env = Scripted(lambda t, a: (space.sample(), 0, False, False, {}), space, actions)
    return training_of(env, algo="dqn", hidden=[8]).agent()


def test_numbers_are_scaled_and_categories_one_hot_in_order():
    agent = untrained(
        spaces.Tuple([spaces.Discrete(3), spaces.Box(0, 9, (1,)), spaces.Discrete(2)])
    )
    scales = {"centre": np.float32([1, 3, 1]), "spread": np.float32([2, 2, 2])}
    preprocessor = agent.q.preprocessor
    inputs = preprocessor.encode(scales, preprocessor.as_frames(np.float32([2, 7, 0])))
    assert inputs.flat().tolist() == [[0, 0, 1, 2, 1, 0]]


def test_dict_keys_are_matched_by_name():
    agent = untrained(spaces.Dict([("b", spaces.Box(0, 9, (1,))), ("a", spaces.Discrete(3))]))
    assert (agent.q_values({"a": 1, "b": [2]}) == agent.q_values({"b": [2], "a": 1})).all()
    assert (agent.q_values({"a": 1, "b": [2]}) != agent.q_values({"b": [1], "a": 2})).all()
    with pytest.raises(qwell.InputError, match=r"observation\['b'\] is missing"):
        agent.act({"a": 1})


def test_lists_ints_and_float64_are_accepted_but_not_fractions_of_a_byte():
    agent = untrained(spaces.Box(0, 255, (2,), np.uint8))
    for form in ([1, 2], (1.0, 2.0), np.float64([1, 2])):
        assert (agent.q_values(form) == agent.q_values(np.uint8([1, 2]))).all()
    for bad, cause in (
        ([1, 2.5], r"observation\[1\] is 2.5"),
        ([1], "shape"),
        (1, "shape"),
        (["a", "b"], "numbers"),
        ([np.nan, 0], "finite"),
    ):
        with pytest.raises(qwell.InputError, match=cause):
            agent.act(bad)


@pytest.mark.parametrize("shape", [(15, 15, 1), (1, 15, 15)])
def test_a_board_is_learnt_with_its_channel_first_or_last(shape):
    rng, board = np.random.default_rng(0), np.zeros(225, np.uint8)

    def script(age, action):
        reward = float(action == board[:3].argmax())
        board[:3] = np.arange(3) == rng.integers(3)
        return board.reshape(shape), reward, True, False, {}

    env = Scripted(script, spaces.Box(0, 1, shape, np.uint8), spaces.Discrete(3))
    assert qwell.train(env, steps=1500).score.mean == 1
