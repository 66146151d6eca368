"""Atari's preprocessing, and how a saved agent finds it again."""

import tomllib
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium.envs.registration import EnvSpec
from onnx_models import exported
from PIL import Image

import qwell
from qwell.engine import settings as user_settings
from qwell.envs.layout.rows import DISCOUNT, REWARD, ended, truncated
from qwell.envs.task import Task
from qwell.parallel import pickling
from qwell.system import runtime


def outcomes_of(task, actions, restart=True):
    """[time, column], from one environment that starts with seed 0."""
    envs = task.make_vector_env(1)
    outcomes = np.zeros((len(actions), 1, task.layout.outcome_width))
    envs.reset([0])
    for action, outcome in zip(actions, outcomes, strict=True):
        envs.step([action], outcome, restart)
    return outcomes[:, 0]


def config_for(env, **given):
    with user_settings.open_task(env, given) as task:
        return user_settings.config_for(task, given)


@pytest.mark.parametrize(
    ("name", "sticky"), [("PongNoFrameskip-v4", 0), ("ALE/Pong-v5", 0.25), ("Pong-v0", 0.25)]
)
def test_every_id_takes_four_frames_a_step_with_its_own_stickiness(name, sticky):
    with Task(name) as task:
        assert (task.env_args["repeat_action_probability"], task.time_limit) == (sticky, 27_000)
        game = task.env.emulators(1)
        start = game.reset(seed=0)[1]["frame_number"].item()
        assert game.step(np.array([0]))[4]["frame_number"].item() == start + 4


def test_rewards_are_raw_and_a_lost_life_ends_the_return_but_not_the_game():
    with Task("ALE/SpaceInvaders-v5", picture_size=42, life_loss=True) as task:
        outcomes = outcomes_of(task, [1] * 900)
    game = outcomes[: ended(outcomes).argmax() + 1]
    assert game[:, REWARD].max() >= 5
    assert (game[:, DISCOUNT] == 0).sum() == 3
    assert game[-1, DISCOUNT] == 0


@pytest.mark.parametrize(
    "limit",
    [{"max_episode_steps": 20}, {"env_args": {"max_num_frames_per_episode": 80, "noop_max": 0}}],
)
def test_a_time_limit_truncates(limit):
    with Task("PongNoFrameskip-v4", **limit) as task:
        outcomes, length = outcomes_of(task, [0] * 50), task.time_limit
    assert np.flatnonzero(truncated(outcomes)).tolist() == [length - 1, 2 * length - 1] == [19, 39]
    assert (outcomes[:, DISCOUNT] == 1).all()


def test_an_evaluation_ends_when_the_screen_stands_still():
    assert qwell.evaluate(lambda seen: 0, "BreakoutNoFrameskip-v4", 1).lengths[0] < 500


def test_named_presets_follow_their_papers():
    dqn, rainbow = (config_for("ALE/Pong-v5", algo=algo) for algo in ("dqn", "rainbow"))
    for config in (dqn, rainbow):
        assert (config.convolutions, config.hidden, config.picture_size) == ("dqn-2015", (512,), 84)
        assert (config.batch_size, config.train_every, config.replay_size) == (32, 4, 1_000_000)
        assert (config.frame_stack, config.clip_rewards, config.anneal) == (4, True, False)
    assert (dqn.optimizer, dqn.learning_rate, dqn.huber_width) == ("centered-rmsprop", 2.5e-4, 1)
    assert (dqn.warmup, dqn.target_every, dqn.epsilon_steps) == (50_000, 10_000, 1_000_000)
    assert (rainbow.learning_rate, rainbow.value_range, rainbow.epsilon_start) == (6.25e-5, 10, 0)


@pytest.mark.parametrize(("game", "holds"), [("Pong", False), ("Freeway", True)])
def test_auto_holds_random_actions_where_random_play_earns_nothing(game, holds):
    assert config_for(f"ALE/{game}-v5", replay=True).hold_actions == holds


def test_an_unknown_option_is_refused():
    with pytest.raises(qwell.InputError, match="has no difficulty"):
        qwell.train("ALE/Pong-v5", env_args={"difficulty": 1})


def test_a_run_is_resumed_scored_watched_and_exported_with_its_preprocessing(cli, monkeypatch):
    monkeypatch.setattr("qwell.evaluation.final.FRESH_EPISODES", 10)  # each reloads its ROM
    line = "train ALE/Pong-v5 --steps 400 --envs 2 --max-episode-steps 30 --evaluate-every 0"
    assert cli(line, "--out", "run").status == 0
    settings = tomllib.loads(Path("run/config.toml").read_text())
    assert (settings["picture_size"], settings["env_args"]["repeat_action_probability"]) == (
        84 if runtime.has_accelerator() else 42,
        0.25,
    )
    assert "data:image/gif" in Path("run/report.html").read_text()
    assert cli("resume run --steps 600 --no-report --json").json["steps"] >= 600
    assert cli("eval run --episodes 2 --json").json["mean_return"] == 0
    assert cli("watch run --to clip.gif").status == 0
    assert Image.open("clip.gif").size == (160 + 260, 252)  # the whole screen, and six Q-values
    agent = qwell.load("run")
    seen = qwell.environment(agent).reset(seed=0)[0]
    found = exported(agent).run(None, {"observation": np.float32(seen)[None]})
    np.testing.assert_allclose(found[0][0], agent.q_values(seen), rtol=1e-3, atol=1e-25)


def test_the_colour_image_is_of_the_game_being_played():
    with Task("ALE/Breakout-v5") as task:
        task.env.reset(seed=3)
        for action in np.random.default_rng(0).integers(4, size=60):
            seen = task.env.step(action)[0]
        drawn = (
            Image.fromarray(task.env.render()).convert("L").resize((84, 84), Image.Resampling.BOX)
        )
    assert (np.abs(np.int16(drawn) - seen) > 60).sum() < 30


@pytest.fixture
def own_id(monkeypatch):
    def register(max_episode_steps=None, **kwargs):
        spec = EnvSpec("Own-v0", "ale_py.env:AtariEnv", kwargs=kwargs)
        spec.max_episode_steps = max_episode_steps
        monkeypatch.setitem(gymnasium.registry, spec.id, spec)
        return spec.id

    return register


def test_a_users_id_that_names_only_the_game_gets_the_usual_protocol(own_id):
    with Task(own_id(game="pong", full_action_space=True)) as task:
        assert (task.layout.actions.count, task.time_limit) == (18, 27_000)
        assert task.env_args["repeat_action_probability"] == 0.25


@pytest.mark.parametrize("own", [{"mode": 3, "difficulty": 1}, {"max_episode_steps": 7}])
def test_a_users_id_plays_the_game_that_gymnasium_makes(own_id, own):
    name = own_id(game="freeway", repeat_action_probability=0, **own)
    with Task(name) as task, gymnasium.make(name) as expected:
        assert task.time_limit == own.get("max_episode_steps")
        for env in (task.env, expected):
            env.reset(seed=0)
        for _ in range(5):
            np.testing.assert_array_equal(task.env.step(1)[0], expected.step(1)[0])


def test_a_users_id_reaches_a_worker_process(own_id):
    name = own_id(game="freeway", mode=3)
    work = pickling.pack(lambda: gymnasium.spec(name).kwargs, [name], remote=False)
    del gymnasium.registry[name]
    assert pickling.unpack(work)["mode"] == 3
