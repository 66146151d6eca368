from pathlib import Path

import equinox as eqx
import pytest
from training.helpers import SAMPLES

import qwell
from qwell.agent import files
from qwell.storage.run_folder import SEEDS_FILE, STUDY_FILE


@pytest.mark.parametrize(("file", "message"), [(SEEDS_FILE, "each seed"), (STUDY_FILE, "a study")])
def test_a_folder_of_many_runs_says_which_to_name(file, message):
    Path(file).touch()
    with pytest.raises(qwell.InputError, match=message):
        files.read(Path(), {})


def test_code_that_an_agent_was_not_trained_with_is_refused():
    with pytest.raises(qwell.InputError, match="not trained with its own network"):
        files.read(SAMPLES / "v4" / "network", {"network": eqx.nn.Linear})


def test_code_of_the_same_shapes_that_gives_other_values_is_refused():
    import equinox as eqx
    import jax
    from probes import training_of

    def network(activation):
        return lambda i, o, key: eqx.nn.MLP(i, o, 4, 1, activation=activation, key=key)

    training_of("CartPole-v1", network=network(jax.nn.tanh)).agent().save("agent.safetensors")
    qwell.export("agent.safetensors", "agent.onnx", network=network(jax.nn.tanh))
    with pytest.raises(qwell.InputError, match="does not fit"):
        qwell.load("agent.safetensors", network=network(jax.nn.relu))
