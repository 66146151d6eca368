import json
import re

import numpy as np
import pytest
from report_helpers import refusal

import qwell

CORRIDOR = "qwell/Corridor-v0"
STATES = np.c_[np.eye(6), np.ones(6)]  # one-hot, and 1 for the bias


def close(value):
    return pytest.approx(np.array(value), abs=2e-6)


def forward(layers):
    hidden = np.c_[np.maximum(STATES @ layers[0], 0), np.ones(6)]
    return hidden, hidden @ layers[1]


@pytest.mark.parametrize("replay", [True, False])
@pytest.mark.parametrize("target_network", [True, False])
def test_the_whole_trace_follows_from_the_first_weights(replay, target_network, tmp_path):
    qwell.trace(CORRIDOR, to=tmp_path / "a.html", replay=replay, target_network=target_network)
    text = (tmp_path / "a.html").read_text()
    trace = json.loads(re.search(r'id="data">(.*?)</script>', text)[1])
    settings, networks = trace["settings"], trace["networks"]
    layers = [np.array(layer) for layer in networks[0]["layers"]]
    old, memory, state = forward(layers)[1], {}, 0
    for number, step in enumerate(trace["steps"], 1):
        hidden, q = forward(layers)
        old = old if target_network else q
        assert q == close(networks[number - 1]["online"])
        assert old == close(networks[number - 1]["target"])
        assert q[state] == close(step["values"])
        assert step["explored"] or step["action"] == q[state].argmax()
        following = max(state + 2 * step["action"] - 1, 0)
        slot = (number - 1) % settings["replay_size"] if replay else 0
        memory[slot] = {"slot": slot, "state": str(state), "action": step["action"]}
        memory[slot] |= {"next": str(following), "reward": following == 5}
        assert memory[slot].items() <= step.items()
        slope, losses = np.zeros_like(q), []
        for sample in step["batch"]:
            assert memory[sample["slot"]].items() <= sample.items()
            pair, onward = (int(sample["state"]), sample["action"]), int(sample["next"])
            target = sample["reward"] + settings["gamma"] * (onward != 5) * old[onward].max()
            error = target - q[pair]
            losses.append(error**2 / 2)
            shown = [*sample["next_values"], *map(sample.get, ("target", "value", "error", "loss"))]
            assert shown == close([*old[onward], target, q[pair], error, losses[-1]])
            slope[pair] += step["learning_rate"] * error / len(step["batch"])
        assert step["loss"] == (close(np.mean(losses)) if losses else None)
        inner = (slope @ layers[1][:-1].T) * (hidden[:, :-1] > 0)
        layers = [layers[0] + STATES.T @ inner, layers[1] + hidden.T @ slope]
        for ours, shown in zip(layers, networks[number]["layers"], strict=True):
            assert ours == close(shown)
        assert step["target_mix"] == (target_network and number % settings["target_every"] == 0)
        old = forward(layers)[1] if step["target_mix"] else old
        state = following % 5
    assert any(sample["reward"] for step in trace["steps"] for sample in step["batch"])


def test_double_targets_with_masks_and_priorities():
    for step in qwell.trace("qwell/Rooms-v0", algo="per-dqn", steps=30)["steps"]:
        for sample in step["batch"]:
            onward = 0
            if not sample["terminated"]:
                best = np.nanargmax(np.array(sample["next_online"], float))
                onward = sample["next_values"][best]
            assert sample["target"] == pytest.approx(sample["reward"] + 0.9 * onward, rel=1e-4)


@pytest.mark.parametrize(
    ("words", "message"),
    [("--algo sarsa", "Use dqn"), ("--envs 4", "cannot set envs"), ("--steps 99999", "1000 or")],
)
def test_what_a_trace_cannot_show_is_refused(words, message, tmp_path, cli):
    assert message in refusal(cli, "trace", CORRIDOR, "--to", tmp_path / "a.html", *words.split())


def test_a_tables_trace_is_the_textbooks_rule():
    trace = qwell.trace("qwell/Rooms-v0", algo="q-learning", steps=40, to="a.html")
    q = np.zeros((6, 6))
    for step, shown in zip(trace["steps"], trace["networks"][1:], strict=True):
        pair, (sample,) = (int(step["state"]), step["action"]), step["batch"]
        target = step["reward"] + 0.9 * q[int(step["next"])].max()
        assert [sample["target"], sample["value"]] == pytest.approx([target, q[pair]], abs=1e-4)
        q[pair] += 0.5 * (target - q[pair])
        assert q == pytest.approx(np.array(shown["online"]), abs=1e-4)
    assert q.max() > 90
