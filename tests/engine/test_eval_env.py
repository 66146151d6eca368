"""`eval_env` and `eval_env_args` are named, recorded and refused as `env` and `env_args` are."""

import tomllib
from pathlib import Path

import gymnasium
import numpy as np
import pytest

import qwell
from qwell.cli.flags import settings_in
from qwell.cli.parser import parse
from qwell.engine.settings import config_for, gather, open_task
from qwell.storage.settings_file import write_settings


class Shop(gymnasium.Env):
    def __init__(self, days=(0, 1), price=1.0, shelves=2, masked=False):
        self.observation_space = gymnasium.spaces.Discrete(shelves)
        self.action_space = gymnasium.spaces.Discrete(2)
        self.days, self.price, self.closed = days, price, False
        self.info = {"action_mask": np.ones(2, bool)} if masked else {}

    def reset(self, *, seed=None, options=None):
        return 0, self.info

    def step(self, action):
        return 1, self.price * action, True, False, self.info

    def close(self):
        self.closed = True


def opened(env=Shop, file=None, **settings):
    return open_task(env, gather(file, settings))


@pytest.mark.parametrize("named", [Shop, Shop(), lambda: Shop(), f"{__file__}:Shop"])
def test_eval_env_is_named_as_env_is_and_takes_none_of_its_arguments(named):
    with opened(env_args={"price": 3.0}, eval_env=named) as task:
        assert (task.env.unwrapped.price, task.held_out.env.unwrapped.price) == (3.0, 1.0)


def test_eval_env_args_alone_go_over_env_args_and_both_are_closed():
    with opened(env_args={"price": 3.0, "days": (0, 5)}, eval_env_args={"days": (5, 9)}) as task:
        shop = task.held_out.env.unwrapped
        assert (shop.price, shop.days, shop.closed) == (3.0, (5, 9), False)
    assert shop.closed


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"eval_env_args": {"shelves": 3}}, r"evaluation environment.*Discrete\(3\)"),
        ({"eval_env": "CartPole-v1"}, "evaluation environment, CartPole-v1"),
        ({"eval_env_args": {"masked": True}}, "gives an action mask"),
        ({"eval_env_args": {"colour": 1}}, "Check eval_env_args, .* --eval-env-args"),
        ({"env": (shop := Shop()), "eval_env": shop}, "One instance cannot serve both"),
    ],
)
def test_an_unsuitable_eval_env_is_refused(settings, message):
    with pytest.raises(qwell.InputError, match=message):
        opened(**settings)


def test_a_file_records_names_and_runs_no_code(tmp_path):
    file = tmp_path / "config.toml"
    given = gather(None, {"eval_env": Shop, "eval_env_args": {"days": (5, 9)}})
    with open_task(Shop, given) as task:
        write_settings(file, config_for(task, given).as_table())
    assert tomllib.loads(file.read_text())["eval_env"] == f"<{__name__}:Shop>"
    with pytest.raises(qwell.InputError, match=r"--eval-env file\.py:Name"):
        opened(file=file)
    with opened(file=file, eval_env=Shop) as task:
        assert task.held_out.env.unwrapped.days == (5, 9)


def test_a_file_may_name_a_matrix(tmp_path):
    matrix, file = Path(tmp_path, "rooms.csv"), tmp_path / "config.toml"
    matrix.write_text("-1,100\n0,100\n")
    write_settings(file, {"eval_env": str(matrix)})
    with opened(matrix, file) as task:
        assert task.held_out.name == str(matrix)


@pytest.mark.parametrize("command", ["train", "resume", "ablate", "tune", "fit"])
def test_the_flags(command):
    arguments = parse([command, "X", "--eval-env", "shop.py:Shop", "--eval-env-args", "price=2"])
    assert settings_in(arguments) == {"eval_env": "shop.py:Shop", "eval_env_args": {"price": 2}}


def test_a_fit_is_scored_on_the_eval_env():
    Path("log.csv").write_text("episode,obs,action,reward,terminated\n0,0,0,0,1\n1,0,1,1,1\n")
    for settings in ({"env": Shop, "env_args": {"price": 3.0}}, {"eval_env": Shop}):
        assert qwell.fit("log.csv", **settings, eval_env_args={"price": 7.0}).score.mean == 7


def test_arguments_for_an_instance_in_a_file_are_refused():
    with pytest.raises(qwell.InputError, match="eval_env_args cannot change an instance"):
        opened(eval_env=f"{__file__}:shop", eval_env_args={"price": 2.0})
