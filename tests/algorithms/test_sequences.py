"""A sequence from replay, in episodes that a time limit cuts after three steps."""

from functools import partial
from types import SimpleNamespace

import jax
import numpy as np
import pytest
from probes import Scripted, one_rollout, training_of

from qwell import parts
from qwell.algorithms import QLearning
from qwell.maths.losses import signed_parabolic
from qwell.replay import frames
from qwell.types import Context, Metrics


class Frozen(QLearning):
    def learn(self, state, schedule):
        return state, Metrics(*np.zeros(3, np.float32))


def counting(age, action):
    return [age], age, False, age == 3, {}


@pytest.fixture(scope="module")
def replayed():
    """Steps 10 to 24, of which five are the burn-in."""
    frozen = Frozen(
        network=parts.Network(parts.MLP((16,)), parts.LSTM(16), parts.Dueling((16,))),
        values=parts.Scalar(rescale=True),
        target=parts.NStep(2, double=True),
        replay=parts.Uniform(1000, sequence_length=10, burn_in=5),
    )
    settings = {"gamma": 0.5, "normalize": False, "envs": 1, "rollout": 10, "batch_size": 1}
    training = training_of(partial(Scripted, counting), algo=frozen, **settings)
    for _ in range(4):
        one_rollout(training)
    algorithm, state = training.algorithm, training.state.learner

    def replay(state, schedule):
        batch = algorithm.batch(state, schedule, state.parameters["weights"], np.int32([1]))
        targets = algorithm.targets(batch)
        return batch.steps, targets[0][:, 0, 0], algorithm.loss(batch, targets).error[0]

    schedule = jax.tree.map(lambda x: x[0], training.schedule(1))
    steps, targets, priority = jax.device_get(jax.jit(replay)(state, schedule))
    core_state = np.asarray(state.replay.steps.core_state)[1]

    @jax.jit
    def unroll(start):
        seen = frames.fetch(state.frames, steps.observation)
        return algorithm.q.unroll(state.parameters, seen, steps.is_first, steps.context, start)

    return SimpleNamespace(
        q=algorithm.q,
        parameters=state.parameters,
        actions=steps.action[:, 0],
        targets=targets,
        priority=priority,
        core_state=core_state,
        outputs=lambda start: np.asarray(unroll(start)[0][0])[:, 0, :, 0],
    )


def test_a_replayed_sequence_matches_acting_and_bootstraps_from_the_true_last_state(replayed):
    assert np.abs(replayed.core_state).max() > 0  # it begins in mid-episode
    step = jax.jit(replayed.q.step)
    for first in (5, 8, 11):  # steps 15, 18 and 21 begin episodes
        carry, best = np.zeros((1, replayed.q.carry_size), np.float32), []
        for age, action in enumerate([0, *replayed.actions[first : first + 3]]):
            context = Context(*np.float32([[action], [age], [0]]))
            row, is_first = np.float32([[age]]), np.bool_([age == 0])
            values, carry = step(replayed.parameters, row, is_first, context, carry)
            best.append(np.max(np.asarray(values)))
        returns = [1 + 0.5 * 2 + 0.25 * best[2], 2 + 0.5 * 3 + 0.25 * best[3], 3 + 0.5 * best[3]]
        found = np.asarray(jax.jit(signed_parabolic)(replayed.targets[first - 5 : first - 2]))
        assert found == pytest.approx(returns, abs=1e-4)


def test_the_stored_state_is_used_and_does_not_outlive_its_episode(replayed):
    right, wrong = map(replayed.outputs, (replayed.core_state, replayed.core_state * np.nan))
    assert np.isnan(wrong[:2]).all()
    assert (wrong[2:] == right[2:]).all()


def test_a_priority_mixes_the_largest_error_with_the_mean(replayed):
    taken = replayed.outputs(replayed.core_state)[np.arange(15), replayed.actions][5:]
    errors = np.abs(taken - replayed.targets)
    assert replayed.priority == pytest.approx(0.9 * errors.max() + 0.1 * errors.mean(), rel=1e-4)
