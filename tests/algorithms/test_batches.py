"""Targets worked out by hand, for parts in combination."""

import jax
import numpy as np
import pytest

from algorithms.tiny import start, tiny
from qwell import parts

CORE = parts.LSTM(2)
VALUES = np.float32([2, 4, 8])  # of the actions, in every state
# An ordinary step, a time limit, a terminal state, and a step after which action 2 is illegal.
STEPS = {
    "reward": np.float32([1, 2, 3, 4]),
    "discount": np.float32([1, 1, 0, 1]),
    "is_first": np.bool_([1, 0, 1, 1]),
    "is_last": np.bool_([0, 1, 1, 0]),
    "action": np.int32([2, 2, 2, 2]),
    "mask": np.ones((4, 3), bool),
    "next_mask": np.bool_([[1, 1, 1], [1, 1, 1], [0, 0, 0], [1, 1, 0]]),
}
ONE_STEP = np.array([1 + 0.5 * 8, 2 + 0.5 * 8, 3, 4 + 0.5 * 4])
TWO_STEP = np.array([1 + 0.5 * ONE_STEP[1], *ONE_STEP[1:]])
UNITS = np.float32([1, 1, 0, 10])


class Constant(parts.Bonus):
    """Every step earns 1."""

    def reward(self, state, reached, stored):
        return stored


def targets_of(algorithm, **changes):
    """The targets' means, [network, sample], where each network gives `VALUES` in its units."""
    state, schedule = start(algorithm)
    flattening, bias = algorithm.q.flattening, np.repeat(VALUES, algorithm.values.atoms)
    if isinstance(algorithm.values, parts.Categorical):
        bias = np.where(VALUES[:, None] == np.arange(11), 30, 0).ravel()
    weights = np.zeros(flattening.size, np.float32)
    for network in flattening.template:
        weights[flattening.span(network.head.layers[-1].bias)] = bias
    parameters = state.parameters | {"weights": weights, "units": UNITS}
    columns = {name: column[:, None] for name, column in (STEPS | changes).items()}
    steps = algorithm.example_rollout()._replace(**columns)
    if algorithm.bonus:
        steps = steps._replace(intrinsic_reward=np.ones_like(steps.reward))

    def means(state, steps, schedule):
        slots = np.arange(algorithm.batch_size, dtype=np.int32)
        batch = algorithm.batch(algorithm.storage.add(state, steps), schedule, weights, slots, 0)
        targets = algorithm.targets(batch)
        if isinstance(algorithm.values, parts.Categorical):  # probabilities of 0 to 10
            return [targets[0] @ np.arange(11)]
        return list(map(algorithm.values.mean, targets, batch.units))

    state = state._replace(parameters=parameters, target=weights)
    return np.array([np.asarray(x).T.ravel() for x in jax.jit(means)(state, steps, schedule)])


@pytest.mark.parametrize(
    "given",
    [
        {"values": parts.Quantile(3)},
        {"values": parts.Categorical(11)},
        {"exploration": parts.NoisyNets()},
    ],
)
def test_with_a_core_a_time_limit_bootstraps_a_terminal_state_does_not_and_masks_hold(given):
    algorithm = tiny(CORE, target=parts.NStep(2, double=True), **given)
    assert targets_of(algorithm)[0] == pytest.approx(TWO_STEP, abs=1e-4)


def test_with_a_core_munchausen_penalises_an_action_that_its_policy_would_not_take():
    algorithm = tiny(CORE, target=parts.NStep(munchausen=True))
    found = targets_of(algorithm, action=np.int32([2, 0, 2, 1]))
    assert found[0] == pytest.approx(ONE_STEP - [0, 0.9, 0, 0.9], abs=1e-4)


@pytest.mark.parametrize("values", [parts.Scalar(), parts.Quantile(3)])
def test_a_curious_policy_learns_the_bonus_and_the_first_does_not(values):
    algorithm = tiny(bonus=Constant(beta=0.5, gamma=0.25, split=False), values=values)
    first, curious = targets_of(algorithm).reshape(2, 4)
    assert first == pytest.approx(ONE_STEP)
    # Its units, and so its values, are 1 + β times as large.
    assert curious == pytest.approx(STEPS["reward"] + 0.5 + 0.25 * 1.5 * np.array([8, 8, 0, 4]))


def test_split_networks_learn_one_reward_each_on_the_latest_rollout():
    algorithm = tiny(
        bonus=Constant(cross_train=False),
        replay=parts.LatestRollout(),
        target=parts.Lambda(trace_decay=1.0),
    )
    extrinsic, intrinsic = targets_of(algorithm)
    assert extrinsic == pytest.approx(TWO_STEP)
    assert intrinsic == pytest.approx([1 + 0.5 * (1 + 0.5 * 8), 1 + 0.5 * 8, 1, 1 + 0.5 * 4])
