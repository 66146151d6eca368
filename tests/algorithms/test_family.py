import os
from dataclasses import replace

import jax
import numpy as np
import pytest
from probes import training_of

from algorithms.tiny import assert_traces, tiny
from qwell import parts, presets


@pytest.mark.parametrize(
    "given",
    [
        {"bonus": parts.RND(), "values": parts.Quantile(3), "exploration": parts.NoisyNets()},
        {"bonus": parts.RND(split=False), "replay": parts.LatestRollout(), "frame_stack": 2},
        {
            "bonus": parts.NeverGiveUp(),
            "values": parts.Quantile(3),
            "replay": parts.Prioritized(16),
        },
        {
            "bonus": parts.NeverGiveUp(split=True, bandit=True),
            "replay": parts.LatestRollout(),
            "target": parts.Retrace(),
            "target_network": None,
        },
    ],
)
def test_a_bonus_needs_no_core(given):
    assert_traces(tiny(normalize=True, **given))


def test_compiling_changes_no_target_of_split_values():
    """Qᵉ + β Qⁱ was once rounded in two ways, so that no action was the best."""
    algo = replace(presets.dqn(), bonus=parts.RND(beta=0.3), batch_size=256)
    training = training_of("CartPole-v1", algo=algo, steps=2500, warmup=2000)
    training.run()
    algorithm, learner = training.algorithm, training.state.learner
    schedule = jax.tree.map(lambda column: jax.device_put(column[0]), training.schedule(1))

    def targets(learner):
        weights, slots = learner.parameters["weights"], np.arange(256, dtype=np.int32)
        return algorithm.targets(algorithm.batch(learner, schedule, weights, slots, 0))

    # The tests' own flags switch off the fusion that did it.
    options = {"xla_cpu_use_fusion_emitters": True} if "emitters" in os.environ["XLA_FLAGS"] else {}
    compiled = jax.jit(targets, compiler_options=options)(learner)
    np.testing.assert_allclose(compiled, targets(learner), rtol=1e-3, atol=1e-3)
