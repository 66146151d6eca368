"""Saves a small run of each kind in the current format. Run it once for each new version."""

import json
from pathlib import Path

import qwell
from qwell.storage.tensors import FORMAT_VERSION

FOLDER = Path(__file__).parent / f"v{FORMAT_VERSION}"
POLE = ("CartPole-v1", [0.01, -0.1, 0.02, 0.2])
CAR = ("MountainCar-v0", [-0.5, 0.01])
SMALL = {"hidden": [8], "replay_size": 200, "batch_size": 16}
SAMPLES = {
    "network": (*POLE, SMALL),
    "rainbow": (*POLE, SMALL | {"algo": "rainbow", "atoms": 5}),
    "quantile": (*POLE, SMALL | {"algo": "qr-dqn", "atoms": 5}),
    "pqn": (*POLE, {"algo": "pqn", "hidden": [8]}),
    "stack": (*POLE, SMALL | {"frame_stack": 2}),
    "agent57": (*POLE, {"algo": "agent57", "hidden": [4], "memory_size": 4, "episodic_size": 10}),
    "counts": ("qwell/Corridor-v0", 3, {}),
    "tiles": (*CAR, {"algo": "sarsa", "features": "tiles", "bins": 3, "tilings": 4}),
    "lspi": (*CAR, {"algo": "lspi", "features": "fourier", "order": 2}),
    "forest": (*POLE, {"algo": "fitted-q", "steps": 100}),
    "neighbours": (*POLE, {"algo": "fitted-q", "regressor": "neighbours", "steps": 100}),
}


def keep(name, agent, observation):
    agent.reset()
    expected = {"observation": observation, "q_values": agent.q_values(observation).tolist()}
    (FOLDER / name / "expected.json").write_text(json.dumps(expected) + "\n")
    for extra in (".lock", "report.html"):
        (FOLDER / name / extra).unlink(missing_ok=True)


if __name__ == "__main__":
    for name, (env, observation, settings) in SAMPLES.items():
        settings = {"steps": 500, "evaluate_every": 0} | settings
        keep(name, qwell.train(env, out=FOLDER / name, **settings), observation)
    qwell.evaluate(lambda seen: int(seen[2] > 0), POLE[0], 2, record=(log := FOLDER / "log.csv"))
    keep("fit", qwell.fit(log, hidden=[8], steps=100, out=FOLDER / "fit"), POLE[1])
    log.unlink()
