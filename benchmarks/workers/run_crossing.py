"""One preset through every feature. A cell works, or is refused; any other end is a failure."""

import contextlib
import sys
import tempfile
from pathlib import Path

import common
import numpy as np
import onnxruntime

import qwell

sys.path.insert(0, str(Path(__file__).parents[1]))
import ferry

STEPS, LIMIT = 10_000, 100


def episode(agent):
    """Each step's observation, last reward and values."""
    env, reward, steps = ferry.PanelFerry(), 0.0, []
    seen = env.reset(seed=1)[0]
    agent.reset()
    for _ in range(LIMIT):
        steps.append((seen, reward, agent.q_values(seen, reward=reward)))
        seen, reward, *_ = env.step(agent.act(seen, reward=reward))
    return steps


def masks(agent, env):
    assert (agent.score.lengths == LIMIT).all()  # only an illegal action can strand the ferry
    assert all(
        "return" not in row or row["episodes"] * LIMIT <= row["step"] for row in agent.history
    )
    empty = ferry.as_panel(np.array([5, 7, 0]), np)
    assert agent.q_values(empty, reward=0)[ferry.SAIL] == -np.inf


def nested_dict(agent, env):
    rng = np.random.default_rng(0)
    random = qwell.evaluate(
        lambda seen, mask: rng.choice(mask.nonzero()[0]), env, 20, max_episode_steps=LIMIT
    )
    assert agent.score.interval[0] > random.interval[1], (agent.score, random)


def save_and_load(agent, env):
    agent.save("copy.safetensors")
    ours, loaded = episode(agent), episode(qwell.load("copy.safetensors"))
    np.testing.assert_array_equal([step[2] for step in ours], [step[2] for step in loaded])


def export(agent, env):
    qwell.export(agent, "agent.onnx")
    onnxruntime.set_default_logger_severity(3)
    model, state = onnxruntime.InferenceSession("agent.onnx"), {}
    for seen, reward, values in episode(agent):
        feed = {"queue": seen["queue"], "action_mask": seen["action_mask"]}
        feed |= {f"boat.{name}": value for name, value in seen["boat"].items()}
        feed |= {"reward": reward} if agent.config.recurrent else {}
        found, _, *more = model.run(None, {k: np.float32([v]) for k, v in feed.items()} | state)
        state = {"state": more[0]} if more else {}
        np.testing.assert_allclose(found[0], values, rtol=1e-3, atol=1e-3)


def report(agent, env):
    (run,) = qwell.write_report("run", env=env, to="again.html").runs
    assert agent.score.mean > run.evidence.baselines[0].mean


def resume(agent, env):
    longer = qwell.resume("run", env=env, steps=STEPS + 2000)
    assert longer.history[: len(agent.history)] == agent.history
    assert longer.steps >= STEPS + 2000
    masks(longer, env)


def cross(algo, env):
    env, cells = getattr(ferry, env), {}
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        agent = qwell.train(env, algo=algo, steps=STEPS, max_episode_steps=LIMIT, out="run")
        for feature in (masks, nested_dict, save_and_load, export, report, resume):
            name = feature.__name__.replace("_", " ")
            try:
                feature(agent, env)
                cells[name] = "works"
            except qwell.InputError as error:
                print(error, file=sys.stderr)
                cells[name] = "refused"
            except AssertionError as error:
                cells[name] = f"FAILS {' '.join(str(error).split()):.200}"
    return {"cells": cells}


if __name__ == "__main__":
    common.serve(cross=cross)
