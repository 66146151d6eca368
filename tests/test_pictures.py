"""Pictures: their networks, their place in replay, and the presets that they call for."""

from functools import partial

import gymnasium
import jax
import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st
from onnx_models import exported
from probes import Scripted, config_of, one_rollout, stored, training_of
from qwell.models import convolutions
from qwell.q_functions.network import NetworkQ

import qwell
from qwell import presets
from qwell.envs.layout.observations import Observations
from qwell.replay import frames
from qwell.system import runtime


class Spot(gymnasium.Env):
    """A dot shows for one step, on the left or the right. Name its side `delay` steps later."""

    action_space = spaces.Discrete(2)

    def __init__(self, side=15, first=False, dtype="uint8", delay=0, in_dict=False):
        self.side, self.first, self.delay, self.in_dict = side, first, delay, in_dict
        self.top, self.dtype = 255 if dtype == "uint8" else 1, dtype
        shape = (2, side, side) if first else (side, side, 2)
        self.observation_space = picture = spaces.Box(0, self.top, shape, np.dtype(dtype).type)
        if in_dict:
            self.observation_space = spaces.Dict(flip=spaces.Discrete(2), view=picture)

    def see(self):
        picture, size = np.zeros((self.side, self.side, 2), self.dtype), self.side // 6
        if self.age == 0:
            row, column = self.np_random.integers(size, 2 * size, 2) + np.array(
                [size, 3 * size * self.right]
            )
            picture[row : row + size, column : column + size, 1] = self.top
        picture = picture.transpose(2, 0, 1) if self.first else picture
        return {"view": picture, "flip": self.flip} if self.in_dict else picture

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.right, self.flip = self.np_random.integers(2, size=2) * [1, self.in_dict]
        self.age = 0
        return self.see(), {}

    def step(self, action):
        last, self.age = self.age == self.delay, self.age + 1
        return self.see(), float(last and action == self.right ^ self.flip), last, False, {}


SHORT = {"steps": 3000, "evaluate_every": 0, "batch_size": 32}


def test_the_2015_network_has_the_papers_size():
    q = NetworkQ(
        (0,) * 84**2, 18, (512,), False, False, False, "scalar", 1,
        pictures=((0, 1, 84, 84, 1, 255),), convolutions="dqn-2015", stack=4,
    )  # fmt: skip
    assert q.weight_count == len(q.initial_weights(np.random.default_rng(0))) == 1_693_362


@pytest.mark.parametrize("backend", ["cpu", "gpu"])
@pytest.mark.parametrize(("channels", "layer"), [(4, (16, 6, 3)), (16, (8, 4, 2)), (2, (16, 3, 1))])
@pytest.mark.usefixtures("full_precision")
def test_each_weight_of_a_convolution_meets_one_pixel_of_every_window(
    channels, layer, backend, monkeypatch
):
    """The kernel is read off by lighting one pixel at a time, and then tried on a whole picture."""
    rng, (filters, side, stride) = np.random.default_rng(0), layer
    weights = rng.normal(size=(side * side * channels, filters)).astype(np.float32)
    convolve = partial(convolutions.convolve, kernel=weights, layer=convolutions.Layer(*layer))
    lit = np.eye(len(weights), dtype=np.float32).reshape(-1, side, side, channels)
    kernel = np.asarray(jax.jit(convolve)(lit))[:, 0, 0]
    np.testing.assert_allclose(np.sort(kernel, None), np.sort(weights, None), atol=1e-6)
    monkeypatch.setattr(jax, "default_backend", lambda: backend)
    x = rng.normal(size=(2, 13, 17, channels)).astype(np.float32)
    found = jax.jit(lambda x: convolve(x))(x)
    for row, column in np.ndindex((13 - side) // stride + 1, (17 - side) // stride + 1):
        window = x[:, row * stride :, column * stride :][:, :side, :side]
        np.testing.assert_allclose(found[:, row, column], window.reshape(2, -1) @ kernel, atol=1e-3)


def test_channels_first_and_last_give_one_agent():
    last, first = (qwell.train(Spot, env_args={"first": first}, **SHORT) for first in (False, True))
    assert (last.config.convolutions, last.score.mean, first.score.mean) == ("board", 1, 1)
    picture = Spot().reset(seed=0)[0]
    assert first.q_values(picture.transpose(2, 0, 1)) == pytest.approx(
        last.q_values(picture), abs=0.02
    )


def test_a_large_picture_in_a_dict_is_shrunk_learnt_saved_and_exported():
    env = partial(Spot, side=96, in_dict=True)
    qwell.train(env, **SHORT | {"steps": 5000}).save("agent.safetensors")
    agent = qwell.load("agent.safetensors")
    expected = ("dqn-2015", (96, 96)) if runtime.has_accelerator() else ("small", (48, 48))
    assert (agent.q.convolutions, agent.q.pictures[0][2:4]) == expected
    assert qwell.evaluate(agent, env, 30).mean == 1
    seen = env().reset(seed=1)[0]
    found = exported(agent).run(None, {key: np.float32(value)[None] for key, value in seen.items()})
    np.testing.assert_allclose(found[0][0], agent.q_values(seen), atol=1e-4)


def test_a_stack_of_frames_shows_what_one_cannot():
    env = partial(Spot, side=12, dtype="float32", delay=1)
    agent = qwell.train(env, frame_stack=2, **SHORT)
    assert agent.score.mean == 1
    assert qwell.evaluate(lambda seen: agent.reset() or agent.act(seen), env).mean < 0.7
    model, game = exported(agent), env()
    first, state = game.reset(seed=2)[0], {}
    agent.reset()
    for seen in (first, game.step(0)[0]):
        values, _, state["state"] = model.run(None, {"observation": seen[None], **state})
        np.testing.assert_allclose(values[0], agent.q_values(seen), atol=1e-4)
        agent.act(seen)


@given(st.lists(st.lists(st.booleans(), min_size=6, max_size=6), min_size=1, max_size=6))
def test_stored_stacks_are_those_acted_on_or_else_known_to_be_lost(rounds):
    ended = np.array(rounds).reshape(-1, 3, 2)
    store = frames.empty_store((np.zeros(1, np.int32),), 20, copies=2, stack=3)
    count, history, records = iter(range(1, 999)), [[], []], []
    for block in ended:
        now, following, begun, stacks = (
            np.zeros((3, 2, 1), np.int32),
            np.zeros((3, 2, 1), np.int32),
            np.ones((3, 2)),
            [],
        )
        for tick, copy in np.ndindex(3, 2):
            if not history[copy]:
                history[copy], begun[tick, copy] = [next(count)] * 3, 0
            history[copy].append(next(count))
            now[tick, copy], following[tick, copy] = history[copy][-2:]
            stacks.append([history[copy][-4:-1], history[copy][-3:]])
            history[copy] = [] if block[tick, copy] else history[copy]
        store, before, after = ADD(store, (now,), (following,), begun)
        records.append((np.stack([before, after], 2).reshape(6, 2, 3), np.array(stacks)))
    for serials, expected in records:
        kept = store.written - serials[:, 0, 0] <= 20
        found = np.asarray(store.parts[0])[serials % 20, 0]
        np.testing.assert_array_equal(found[kept], expected[kept])
    assert kept.all()  # the latest round


ADD = jax.jit(frames.add)


@pytest.mark.parametrize("length", [1, 4])
def test_replayed_stacks_equal_those_acted_on_in_training(length):
    def script(age, action):
        return np.full((9, 9, 1), age + 1, np.uint8), 0, False, age == length, {}

    env = partial(Scripted, script, spaces.Box(0, 255, (9, 9, 1), np.uint8))
    training = training_of(env, algo="dqn", frame_stack=3, envs=2, rollout=5, replay_size=1000)
    one_rollout(training), one_rollout(training)
    steps, store = stored(training), training.state.frames
    assert store.parts[0].dtype == np.uint8
    ages = np.arange(10)[:, None] % length
    for stacks, ahead in ((steps.observation, 0), (steps.next_observation, 1)):
        expected = np.maximum(ages + ahead + [-2, -1, 0], 0) + 1
        np.testing.assert_array_equal(frames.fetch(store, stacks)[0][..., 0], expected)
    assert frames.usable(store, steps).all()
    assert not frames.usable(store._replace(written=store.written + 10**6), steps).any()


def test_a_million_frames_fit_in_seven_and_a_half_gigabytes():
    assert frames.capacity(10**6, 40, 8, 4, 84**2) * 84**2 + 100 * 10**6 < 7.5e9


def test_shrinking_averages_blocks():
    seen = Observations(spaces.Box(0, 255, (20, 33, 3), np.uint8), picture_size=10)
    picture, row = seen.space.sample(), np.zeros(seen.width)
    seen.write(picture, row)
    means = picture.reshape(10, 2, 11, 3, 3).mean((1, 3))
    assert np.abs(row - means.ravel()).max() <= 0.5
    assert seen.restore(row).shape == picture.shape


@pytest.mark.parametrize("value", [0.5, 300, np.nan])
def test_a_pixel_that_no_byte_holds_is_refused(value):
    space = spaces.Box(0, 255, (9, 9, 1), np.uint8)
    env = Scripted(lambda age, action: (np.full((9, 9, 1), value), 0, True, False, {}), space)
    with pytest.raises(qwell.InputError, match=f"holds {value}"):
        qwell.train(env, steps=100)


def test_convolutions_need_a_picture():
    with pytest.raises(qwell.InputError, match="need a picture"):
        qwell.train("CartPole-v1", convolutions="small")


def test_auto_goes_by_the_hardware_and_the_length_of_episodes():
    def recipe(**traits):
        config = config_of(presets.Traits(100, **{"picture_side": 42} | traits))
        return config.convolutions, config.replay

    assert recipe(longest_episode=lambda: 20_000) == ("small", False)
    assert recipe(longest_episode=lambda: 20_000, accelerator=True) == ("dqn-2015", False)
    assert recipe(longest_episode=lambda: 100) == ("small", True)
    assert recipe(picture_side=10) == ("board", True)


def test_a_table_of_readings_is_no_picture():
    space = spaces.Box(-1, 1, (100, 5))
    training = training_of(
        partial(Scripted, lambda *_: (np.zeros((100, 5)), 0, 1, 0, {}), space), frame_stack=2
    )
    assert (training.task.layout.width, training.learner.q.pictures) == (500, ())
    assert (training.config.convolutions, training.config.picture_size) == ("none", None)
