"""Runs that each version stored still open, report and resume."""

import json
import re
import shutil
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from training.helpers import SAMPLES

import qwell
from formats import make
from qwell.engine import settings
from qwell.storage import tensors
from qwell.storage.run_folder import CHECKPOINT_FILE
from qwell.training.checkpoint import load_checkpoint
from qwell.training.evaluating import PeriodicEvaluation
from qwell.training.loop import Training
from qwell.training.migrations import RENAMED_ARRAYS

EVERY_SAMPLE = sorted(f"{each.parent.name}/{each.name}" for each in SAMPLES.glob("v*/*"))
# Between them, these have every kind of learner with a checkpoint, and need every migration.
RESUMED = ["v1/rainbow", "v1/tiles", "v1/counts", "v2/agent57", "v2/masked", "v3/own", "v4/counts"]


def opened(sample):
    """The sample's agent, from a copy in "run", and a check of an agent's values."""
    expected = json.loads((SAMPLES / sample / "expected.json").read_text())

    def has_same_values(agent):
        found = agent.q_values(expected["observation"])
        return found == pytest.approx(expected["q_values"], rel=1e-4)

    code = {"network": make.network} if sample.endswith("own") else {}
    return qwell.load(shutil.copytree(SAMPLES / sample, "run"), **code), has_same_values


def code_of(sample):
    if sample.endswith("factored"):
        return {"env": make.Mixer}
    return make.OWN_CODE | {"env": make.vector_env} if sample.endswith("own") else {}


@pytest.mark.parametrize("sample", EVERY_SAMPLE)
def test_what_a_release_saved_still_opens_and_reports(sample, monkeypatch):
    agent, has_same_values = opened(sample)
    assert has_same_values(agent)
    # Playing the agent again is slow, so the page is written from the stored evidence.
    monkeypatch.setattr("qwell.api.reporting._obstacle", lambda *_: "It was not played again.")
    qwell.write_report("run")
    assert agent.origin.algo in Path("run/report.html").read_text()


@pytest.mark.parametrize(
    "sample", [each for each in EVERY_SAMPLE if (SAMPLES / each / CHECKPOINT_FILE).exists()]
)
def test_every_checkpoint_loads_with_the_weights_that_it_holds(sample):
    code, folder = code_of(sample), SAMPLES / sample
    env = code.pop("env", None)
    given = settings.gather(folder / "config.toml", code)
    with settings.open_task(env, given) as task:
        training = Training(task, settings.config_for(task, given))
        load_checkpoint(training, PeriodicEvaluation(training), folder / CHECKPOINT_FILE)
    arrays, record = tensors.read(folder / CHECKPOINT_FILE, "checkpoint")
    assert training.clock.steps == record["record"]["clock"]["steps"] > 0
    weights = training.state.learner.parameters["weights"]
    np.testing.assert_array_equal(weights, arrays["state.parameters.weights"])


@pytest.mark.parametrize("sample", RESUMED)
def test_what_a_release_saved_still_resumes(sample):
    agent, has_same_values = opened(sample)
    resume = partial(qwell.resume, "run", report=False, **code_of(sample))
    assert has_same_values(resume(steps=agent.steps))
    assert resume(steps=2 * agent.steps).steps == 2 * agent.steps


def test_the_resumed_samples_need_every_renaming():
    needed = set()
    for sample in (each for each in RESUMED if not each.startswith("v4")):
        for name in tensors.read(SAMPLES / sample / CHECKPOINT_FILE, "checkpoint")[0]:
            for pattern, replacement in RENAMED_ARRAYS.items():
                name, count = re.subn(pattern, replacement, name)
                needed |= {pattern} if count else set()
    assert needed == RENAMED_ARRAYS.keys()


@pytest.mark.parametrize(
    "file", ["agent.safetensors", CHECKPOINT_FILE, "config.toml", "metrics.jsonl"]
)
def test_a_newer_format_is_refused_by_name(cli, file):
    path = Path(shutil.copytree(SAMPLES / "v1" / "network", "run"), file)
    if path.suffix == ".safetensors":
        with safetensors.safe_open(path, "numpy") as opened:
            metadata = opened.metadata() | {"format_version": "99"}
        safetensors.numpy.save_file(safetensors.numpy.load(path.read_bytes()), path, metadata)
    else:
        path.write_text(
            path.read_text()
            .replace("version = 1", "version = 99")
            .replace('version":1', 'version":99')
        )
    ran = cli("eval run" if file == "agent.safetensors" else "resume run")
    assert (ran.status, f"{path} has format version 99" in ran.err) == (2, True)
