"""Ways that people really write environments, arguments and logs, which could mislead silently."""

from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.envs.toy_text import FrozenLakeEnv
from probes import Fork, Scripted

import qwell
from qwell.envs.layout.actions import Actions
from qwell.offline.logs import read_log


class Dice(gymnasium.Env):
    """Take 20, or move on to where 100 is allowed one time in twenty, and 1 otherwise."""

    observation_space = action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = 0
        return 0, {"action_mask": [1, 1]}

    def step(self, action):
        reward, ends = [[20, 0], [100, 1]][self.state][action], (self.state, action) != (0, 1)
        self.state = 1
        return 1, reward, ends, False, {"action_mask": [self.np_random.random() < 0.05, True]}


@pytest.mark.parametrize("algo", ["auto", "q-learning"])
def test_a_mask_that_the_observation_does_not_foretell(algo):
    agent = qwell.train(Dice, algo=algo, gamma=0.9, steps=20_000)
    assert agent.q_values(0, [1, 1]) == pytest.approx([20, 0.9 * 5.95], abs=2)


def paying(pay):
    return Scripted(
        lambda t, a: (0, pay[1] * 2 if a is not None else 0, True, False, {}), spaces.Discrete(1)
    )


@pytest.mark.parametrize("pay", [{1: 5.0}, (0, 5.0), {(3, 3): None, 1: 5}, np.array([0, 5.0])])
def test_env_args_keep_their_types_or_are_asked_for_again(pay):
    agent = qwell.train(paying, env_args={"pay": pay}, steps=100, out="run")
    assert qwell.evaluate(agent, paying, 1).mean == 10
    if isinstance(pay, np.ndarray):
        with pytest.raises(qwell.InputError, match="Give env_args again"):
            qwell.evaluate("run", paying)
        assert qwell.resume("run", env=paying, env_args={"pay": pay}).score.mean == 10
    else:
        assert qwell.load("run").origin.env_args == {"pay": pay}
        assert qwell.resume("run", env=paying).config.env_args == {"pay": pay}


@pytest.mark.parametrize("winner", [2, -1, np.array([True])])
def test_any_true_value_ends_an_episode(winner):
    env = Scripted(lambda t, a: ([0.0], 1, winner if t == 3 else 0, False, {}))
    assert qwell.evaluate(lambda seen: 0, env, 2).mean == 3


def test_solve_refuses_rewards_that_p_does_not_list():
    class Costly(FrozenLakeEnv):
        def step(self, action):
            state, reward, *rest = super().step(action)
            return state, reward - 0.01, *rest

    with pytest.raises(qwell.InputError, match=r"pays -0\.01 a step more"):
        qwell.solve(Costly)


def test_masks_that_could_be_misread_are_refused_and_a_property_is_read():
    for space, mask in ((spaces.Discrete(3), [0, 1, 2]), (spaces.MultiBinary(2), [1, 0, 0, 1])):
        with pytest.raises(qwell.InputError, match="action mask"):
            Actions(space).mask(mask)

    class Guarded(Scripted):
        action_masks = property(lambda self: [False, True])

    env = Guarded(lambda t, a: (0, -(a or 0), True, False, {}), spaces.Discrete(1))
    assert qwell.train(env, steps=100).score.mean == -1


def test_bounds_that_are_too_narrow_do_not_fold_every_state_into_one():
    rng, state = np.random.default_rng(0), np.zeros(1)

    def script(age, action):
        reward, state[0] = float(action == (state[0] > 50)), rng.choice([10, 90])
        return state, reward, True, False, {}

    assert (
        qwell.train(
            Scripted(script, spaces.Box(0, 1, (1,))), algo="q-learning", steps=500
        ).score.mean
        == 1
    )
    assert not qwell.check(
        Scripted(lambda t, a: ([t], 0, t == 5, False, {}), spaces.Box(0, 2, (1,), int))
    ).ok
    with pytest.raises(qwell.InputError, match="need bounds"):
        qwell.Learner(spaces.Box(-np.inf, np.inf, (1,)), spaces.Discrete(2), features="tiles")


def test_other_columns_decide_neither_separator_nor_decimal_mark():
    header = "date;episode;obs;action;reward;terminated\n"
    Path("a.csv").write_text(header + "01.02.2024;0;0,5;0;1,125;WAHR\n")
    Path("b.csv").write_text(header.replace(";", ",") + "a|b,0,0.5,0,1.125,1\n" * 3)
    assert [read_log(name).steps.reward[0] for name in ("a.csv", "b.csv")] == [1.125, 1.125]


def test_a_logs_columns_must_be_in_a_dicts_order():
    space = spaces.Dict(temp=spaces.Box(0, 9, (1,)), hour=spaces.Box(0, 9, (1,)))
    env = Scripted(lambda t, a: ({"temp": [1], "hour": [2]}, a or 0, True, False, {}), space)
    Path("log.csv").write_text("episode,obs_temp,obs_hour,action,reward,terminated\n0,1,2,1,1,1\n")
    for use in (
        lambda: qwell.evaluate(qwell.fit("log.csv", algo="lspi"), env),
        lambda: qwell.train(env, warm_start="log.csv"),
    ):
        with pytest.raises(qwell.InputError, match="columns run temp, hour"):
            use()
    assert (
        qwell.fit("log.csv", algo="lspi", env=env, columns={"obs": "obs_hour,obs_temp"}).score.mean
        == 1
    )


@pytest.mark.parametrize(
    ("space", "settings"),
    [
        (spaces.Discrete(3, start=1), {}),
        (spaces.Discrete(3, start=1), {"algo": "lspi"}),
        (spaces.Box(1, 3, (1,)), {"action_bins": 3}),
    ],
)
def test_a_recorded_log_fits_and_plays_whatever_the_actions_are(space, settings):
    rng = np.random.default_rng(0)
    env = Scripted(
        lambda t, a: ([rng.random()], -1 - abs(np.sum(a or 0) - 2), True, False, {}), None, space
    )
    qwell.evaluate(
        lambda seen: rng.integers(1, 4),
        env,
        150,
        record="log.csv",
        action_bins=settings.get("action_bins"),
    )
    agent = qwell.fit("log.csv", env=env, out="run", **settings)
    assert agent.score.mean == -1
    assert agent.act([0.5]) == (1 if "action_bins" in settings else 2)
    assert (
        qwell.fit("log.csv", config="run/config.toml").q_values([0.5]) == agent.q_values([0.5])
    ).all()


def test_a_run_cannot_be_resumed_or_repeated_as_something_else():
    qwell.train("FrozenLake-v1", algo="dqn", steps=200, out="run", stop_at=0, report=False)
    for change in ({"env_args": {"is_slippery": False}}, {"loss": "squared"}):
        with pytest.raises(qwell.InputError, match="checkpoint was made with"):
            qwell.resume("run", **change)
    with pytest.raises(qwell.InputError, match="spells out every part of dqn"):
        qwell.train(config="run/config.toml", algo="rainbow")
    assert qwell.resume("run", steps=6000, report=False).steps == 6000


def test_an_instance_keeps_its_time_limit_and_undiscounted_counts_can_diverge():
    env = Scripted(lambda t, a: (0, 1, False, False, {}), Fork.observation_space)
    agent = qwell.train(env, max_episode_steps=5, gamma=1.0, steps=1000)
    assert qwell.evaluate(agent, env, 2).mean == 5
    assert "divergence" in [finding.kind for finding in agent.findings]
