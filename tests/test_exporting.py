import os
from pathlib import Path

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # read when ONNX Runtime starts

import equinox as eqx
import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import onnx
import onnxruntime
import pytest
from gymnasium import spaces
from probes import FORK, FORK_MASKS, Fork, Scripted
from test_own_parts import StateAndAction, small_network

import qwell


def exported(agent):
    qwell.export(agent, "agent.onnx")
    onnx.checker.check_model("agent.onnx", full_check=True)
    return onnxruntime.InferenceSession("agent.onnx")


def agrees(agent, observations, found, masks=None):
    masks = [None] * len(observations) if masks is None else masks
    expected = np.array([agent.q_values(*each) for each in zip(observations, masks, strict=True)])
    scale = np.abs(expected[np.isfinite(expected)]).max()
    np.testing.assert_allclose(found[0], expected, rtol=1e-4, atol=1e-5 * scale)
    np.testing.assert_array_equal(
        found[1], [agent.layout.actions.element(i) for i in found[0].argmax(-1)]
    )


class MixedTypes(eqx.Module):
    """Uses operators on types for which ONNX Runtime has no kernel."""

    layer: eqx.nn.Linear

    def __init__(self, inputs, outputs, key):
        self.layer = eqx.nn.Linear(7 * inputs, outputs, key=key)

    def __call__(self, x):
        whole, small = (10 * x).astype(jnp.int32), (10 * x).astype(jnp.int16)
        parts = [
            jnp.where(x[0] > 0, x > 0.5, x < -0.5),
            (whole & 6) | (~whole ^ 3),
            jnp.maximum(x > 0, x[1] > 0),
            jnp.where(x > 0, small**2, -small),
            (x > 0) ^ (x > 1).any(),
            abs(small).astype(jnp.uint8) * 40,
            jnp.abs(small.astype(jnp.bfloat16)),
        ]
        return self.layer(jnp.concatenate([part.astype(jnp.float32) for part in parts]))


@pytest.mark.parametrize(
    ("env", "settings"),
    [
        ("CartPole-v1", {}),
        ("CartPole-v1", {"algo": "rainbow"}),
        ("CartPole-v1", {"algo": "qr-dqn"}),
        ("CartPole-v1", {"network": small_network}),
        ("CartPole-v1", {"network": StateAndAction}),
        ("CartPole-v1", {"network": MixedTypes}),
        (
            "CartPole-v1",
            {
                "network": lambda i, o, key: eqx.nn.Sequential(
                    [
                        eqx.nn.Linear(i, 8, key=key),
                        eqx.nn.LayerNorm(8),
                        eqx.nn.Lambda(jax.nn.gelu),
                        eqx.nn.Linear(8, o, key=key),
                    ]
                )
            },
        ),
        ("CartPole-v1", {"algo": "fitted-q"}),
        ("CartPole-v1", {"algo": "fitted-q", "regressor": "neighbours"}),
        *(
            ("MountainCar-v0", {"algo": "lspi", "features": kind})
            for kind in ("tiles", "rbf", "fourier", "polynomial", "grid")
        ),
        ("Blackjack-v1", {"algo": "double-q"}),
        ("Blackjack-v1", {"algo": "dqn"}),
        ("FrozenLake-v1", {}),
        ("qwell/HeatPump-v0", {"algo": "dqn"}),
        ("Pendulum-v1", {"action_bins": 3}),
    ],
)
def test_onnx_gives_the_agents_values_and_actions(env, settings):
    agent = qwell.train(env, steps=1000, evaluate_every=0, max_episode_steps=50, **settings)
    made = gymnasium.make(env)
    observations = [made.reset(seed=seed)[0] for seed in range(7)]
    session = exported(agent)
    assert [each.name for each in session.get_inputs()] == ["observation"]
    assert not session.get_overridable_initializers()
    agrees(
        agent,
        observations,
        session.run(["q_values", "action"], {"observation": np.float32(observations)}),
    )


def test_an_agent_fitted_to_a_log_exports():
    agent = qwell.load(Path(__file__).parent / "formats" / "v1" / "fit")
    observations = np.random.default_rng(0).normal(0, 0.05, (20, 4)).astype(np.float32)
    agrees(agent, observations, exported(agent).run(None, {"observation": observations}))


def test_a_dict_space_has_an_input_for_each_key():
    space = spaces.Dict(grid=spaces.Box(0, 1, (2, 2)), day=spaces.Discrete(7, start=1), seed=0)
    agent = qwell.train(
        Scripted(
            lambda t, a: (space.sample(), 1, t == 3, False, {}), space, spaces.Discrete(3, start=-1)
        ),
        steps=500,
    )
    observations = [space.sample() for _ in range(5)]
    batches = {key: np.float32([each[key] for each in observations]) for key in space}
    agrees(agent, observations, exported(agent).run(None, batches))


def is_invalid(found):
    """For each row, whether all its values are NaN and its action is −1. Never only one."""
    flags = np.isnan(found[0]).all(-1)
    assert flags.tolist() == np.isnan(found[0]).any(-1).tolist() == (found[1] == -1).tolist()
    return flags.tolist()


@pytest.mark.parametrize("algo", ["dqn", "q-learning"])
def test_the_mask_may_be_left_out_only_where_the_state_fixes_it(algo):
    agent = qwell.train(Fork, algo=algo, steps=1000, **FORK)
    session, states = exported(agent), {"observation": np.float32([0, 1])}
    masked = session.run(None, states | {"action_mask": np.float32(FORK_MASKS)})
    agrees(agent, [0, 1], masked, FORK_MASKS)
    for odd in ([0, 0, 0], [1, np.nan, 1]):
        found = session.run(None, states | {"action_mask": np.float32([[1, 1, 0], odd])})
        assert is_invalid(found) == [False, True]
    unknown = {"observation": np.float32([1, 7, -1, 0.5]), "action_mask": np.ones((4, 3), "f")}
    assert is_invalid(session.run(None, unknown)) == [False, True, True, True]
    if algo == "q-learning":
        return agrees(agent, [0, 1], session.run(None, states), FORK_MASKS)
    with pytest.raises(ValueError, match="action_mask"):
        session.run(None, states)
    with pytest.raises(qwell.InputError, match="mask="):
        agent.act(0)


@pytest.mark.parametrize("kind", ["network", "forest", "tiles", "agent57"])
def test_onnx_answers_garbage_visibly(kind):
    agent = qwell.load(Path(__file__).parent / "formats" / "v2" / kind)
    rows = np.zeros((4, agent.layout.width), np.float32)
    rows[1:, 0] = np.nan, np.inf, -np.inf
    found = exported(agent).run(None, {"observation": rows})
    assert is_invalid(found) == [False, True, True, True]


def test_onnx_answers_only_a_picture_of_bytes():
    space = spaces.Box(0, 255, (8, 8, 1), np.uint8)
    agent = qwell.Learner(space, spaces.Discrete(2), hidden=[4], replay_size=1000).agent()
    pictures = np.zeros((3, *space.shape), np.float32)
    pictures[1:, 0, 0, 0] = np.nan, 300
    assert is_invalid(exported(agent).run(None, {"observation": pictures})) == [False, True, True]


def test_a_tables_csv_refuses_other_states_and_a_grids_takes_the_nearest():
    qwell.export(qwell.solve("qwell/Rooms-v0"), "rooms.csv")
    qwell.load("rooms.csv").save("rooms.safetensors")
    for table in map(qwell.load, ("rooms.csv", "rooms.safetensors")):
        for state in (6, -1, 2.5, np.nan):
            with pytest.raises(qwell.InputError, match="observation"):
                table.act(state)
        assert qwell.evaluate(table, "qwell/Rooms-v0", 3).mean >= 100
        with pytest.raises(qwell.InputError, match="but Taxi-v4 has"):
            qwell.evaluate(table, "Taxi-v4")
    env = Scripted(
        lambda t, a: ([t / 2], 1, t == 4, False, {}), spaces.Box(0, 3), spaces.Discrete(2)
    )
    grid = qwell.train(env, algo="q-learning", grid_step=1, steps=200, evaluate_every=0)
    qwell.export(grid, "grid.csv")
    assert qwell.load("grid.csv").q_values([1.2]).tolist() == grid.q_values([1.2]).tolist()


@pytest.mark.parametrize(
    ("env", "settings"),
    [
        ("qwell/Rooms-v0", {}),
        ("Blackjack-v1", {"algo": "double-q"}),
        ("qwell/HeatPump-v0", {}),
        ("MountainCar-v0", {"algo": "q-learning", "grid_step": [0.1, 0.01]}),
    ],
)
@pytest.mark.parametrize("european", [False, True])
def test_a_table_goes_to_csv_and_back(cli, env, settings, european):
    agent = qwell.train(env, steps=20_000, out="run", **settings)
    assert cli("export run --to q.csv").status == 0
    if european:
        header, *rows = Path("q.csv").read_text().replace(",", ";").replace(".", ",").splitlines()
        Path("q.csv").write_text(
            "\n".join(["My table", header.upper(), "", *rows[::-1]]), "utf-8-sig"
        )
    loaded, made = qwell.load("q.csv"), gymnasium.make(env)
    for seed in range(10):
        observation, _ = made.reset(seed=seed)
        assert (loaded.q_values(observation) == agent.q_values(observation)).all()
    assert qwell.evaluate(loaded, env, 10).mean == qwell.evaluate(agent, env, 10).mean


def test_what_cannot_be_exported_is_refused():
    own = qwell.train(Fork, algo="sarsa", features=lambda state: [1, state], steps=200, **FORK)
    for to, cause in (
        ("a.onnx", "Python function"),
        ("a.csv", "Only a table"),
        ("a.pt", "neither"),
    ):
        with pytest.raises(qwell.InputError, match=cause):
            qwell.export(own, to)
    Path("q.csv").write_text("state,action_0\n0,1\n1,2\n3,4\n")
    with pytest.raises(qwell.InputError, match="lacks or repeats a state"):
        qwell.load("q.csv")
