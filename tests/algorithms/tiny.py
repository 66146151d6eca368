"""`QLearning` at the smallest sizes, with no environment, for tests that trace or run it once."""

import jax
import numpy as np
from probes import config_of

from qwell import parts
from qwell.algorithms import QLearning, Spec
from qwell.training.schedule import Clock, make_schedule
from qwell.types import TimeStep

ROLLOUT = 4


def tiny(core=None, **given):
    """One environment with one observed number and three masked actions. γ is a half."""
    defaults = {
        "network": parts.Network(parts.MLP((2,)), core),
        "replay": parts.Uniform(16, sequence_length=ROLLOUT, burn_in=0),
        "spec": Spec((0,), 3, masked=True),
        "batch_size": 1 if core else ROLLOUT,
        "normalize": False,
    }
    return QLearning(gamma=0.5, envs=1, rollout=ROLLOUT, train_every=2, **defaults | given)


def start(algorithm):
    """The first state, and one rollout's schedule."""
    rng, config = np.random.default_rng(0), config_of(envs=1, rollout=ROLLOUT, steps=10_000)
    state = algorithm.init(rng)
    schedules = make_schedule(algorithm, state.hyperparameters, config, Clock(5000), 1, rng)
    return state.learner, jax.tree.map(lambda x: x[0], schedules)


def assert_traces(algorithm):
    """Acting and updating can be compiled, and each leaves its state in the same shapes."""

    def act_and_update(learner, actor_state, steps, schedule):
        now = TimeStep(steps.observation, steps.mask, steps.reward, steps.is_first)
        now, noise = jax.tree.map(lambda x: x[0], (now, schedule.exploration))
        noise = noise._replace(weights=schedule.draws.get("acting"))
        _, actor_state = algorithm.act(algorithm.actor_parameters(learner), actor_state, now, noise)
        return algorithm.update(learner, steps, schedule)[0], actor_state

    learner, schedule = start(algorithm)
    before = (learner, algorithm.actor_state(1))
    after = jax.eval_shape(act_and_update, *before, algorithm.example_rollout(), schedule)
    shapes = [jax.tree.map(lambda x: (x.shape, x.dtype), each) for each in (before, after)]
    assert shapes[0] == shapes[1]
