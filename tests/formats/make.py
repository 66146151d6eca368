"""Saves a small run of each kind in the current format. Run it once for each new version.

From the tests folder: `python -m formats.make [NAME ...]`.
"""

import json
import sys
from pathlib import Path

import equinox as eqx
import gymnasium
import optax
from several_parts import Mixer

import qwell
from qwell.storage.tensors import FORMAT_VERSION


def network(inputs, outputs, key):
    return eqx.nn.Linear(inputs, outputs, key=key)


def loss(value, target):
    return abs(value - target)


def vector_env():
    return gymnasium.make_vec("CartPole-v1", 2, vectorization_mode="sync")


FOLDER = Path(__file__).parent / f"v{FORMAT_VERSION}"
POLE = ("CartPole-v1", [0.01, -0.1, 0.02, 0.2])
CAR = ("MountainCar-v0", [-0.5, 0.01])
REPLAY = {"replay_size": 200, "batch_size": 16}
SMALL = REPLAY | {"hidden": [8]}
OWN_CODE = {"network": network, "loss": loss, "optimizer": optax.adamw(1e-3)}
SAMPLES = {
    "network": (*POLE, SMALL),
    "rainbow": (*POLE, SMALL | {"algo": "rainbow", "atoms": 5}),
    "quantile": (*POLE, SMALL | {"algo": "qr-dqn", "atoms": 5}),
    "pqn": (*POLE, {"algo": "pqn", "hidden": [8]}),
    "stack": (*POLE, SMALL | {"frame_stack": 2}),
    "factored": (Mixer, [0.5], SMALL),
    "agent57": (*POLE, {"algo": "agent57", "hidden": [4], "memory_size": 4, "episodic_size": 10}),
    "own": (vector_env, POLE[1], REPLAY | OWN_CODE | {"algo": "dqn", "evaluate_every": 200}),
    "counts": ("qwell/Corridor-v0", 3, {}),
    "masked": ("qwell/Rooms-v0", 1, {"algo": "double-q"} | REPLAY | {"replay": True}),
    "tiles": (*CAR, {"algo": "sarsa", "features": "tiles", "bins": 3, "tilings": 4}),
    "lspi": (*CAR, {"algo": "lspi", "features": "fourier", "order": 2}),
    "forest": (*POLE, {"algo": "fitted-q", "steps": 100}),
    "neighbours": (*POLE, {"algo": "fitted-q", "regressor": "neighbours", "steps": 100}),
}


def make(name):
    if name == "fit":
        log, observation = FOLDER / "log.csv", POLE[1]
        qwell.evaluate(lambda seen: int(seen[2] > 0), POLE[0], 2, record=log)
        agent = qwell.fit(log, hidden=[8], steps=100, out=FOLDER / name)
        log.unlink()
    else:
        env, observation, settings = SAMPLES[name]
        agent = qwell.train(
            env, out=FOLDER / name, **{"steps": 500, "evaluate_every": 0} | settings
        )
    agent.reset()
    expected = {"observation": observation, "q_values": agent.q_values(observation).tolist()}
    (FOLDER / name / "expected.json").write_text(json.dumps(expected) + "\n")
    for extra in (".lock", "report.html"):
        (FOLDER / name / extra).unlink(missing_ok=True)


if __name__ == "__main__":
    for name in sys.argv[1:] or [*SAMPLES, "fit"]:
        make(name)
