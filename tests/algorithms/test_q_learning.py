import jax
import numpy as np
import pytest
from probes import Fork, one_rollout, stored, training_of

import qwell
from algorithms import users_parts
from algorithms.tiny import assert_traces, start, tiny
from qwell import parts


def test_an_update_descends_the_loss_and_moves_the_target_network():
    """Q is a bias alone, so each step of SGD at a rate of a half halves its distance from 4."""
    algorithm = tiny(network=parts.Network(parts.MLP(())), optimizer=parts.SGD())
    state, schedule = start(algorithm)
    zeros, steps = np.zeros_like(state.target), algorithm.example_rollout()
    state = state._replace(parameters=state.parameters | {"weights": zeros}, target=zeros)
    draws = schedule.draws | {"target_step": 0.25}
    schedule = schedule._replace(updates=2, learning_rate=0.5, draws=draws)
    update = jax.jit(algorithm.update)
    state, metrics = update(state, steps._replace(reward=steps.reward + 4), schedule)
    assert state.parameters["weights"].tolist() == [0, 0, 0, 3, 0, 0]
    assert state.target.tolist() == [0, 0, 0, 0.75, 0, 0]
    assert (metrics.loss.item(), metrics.value.item()) == (8 + 2, 0 + 2)


@pytest.mark.parametrize(
    "given",
    [
        {"values": parts.Categorical(5), "exploration": parts.NoisyNets()},
        {"values": parts.Quantile(3), "target": parts.NStep(munchausen=True)},
    ],
)
def test_a_core_acts_and_updates_with_other_parts(given):
    assert_traces(tiny(parts.LSTM(2), normalize=True, **given))


def test_a_users_parts_of_every_kind_train_together():
    algorithm = users_parts.all_together()
    training = training_of(Fork, algo=algorithm, envs=2, rollout=4, warmup=0, replay_size=200)
    before = training.policy()[1]["weights"]
    rows = [one_rollout(training) for _ in range(6)]
    change = np.abs(training.policy()[1]["weights"] - before)
    assert 0 < change.max() <= 1.01e-3 * rows[-1]["updates"]  # steps of the gradient's sign
    assert np.isfinite(rows[-1]["loss"])
    assert rows[-1]["intrinsic_reward"] == pytest.approx(2 * (1 - 0.9**6))
    assert training.state.learner.sampler == 6
    assert stored(training).action.max() == 1  # the first legal action is never 2


def test_dqn_learns_the_rule_of_tic_tac_toe():
    agent = qwell.train("qwell/TicTacToe-v0", algo="dqn", stop_at=1.39)
    assert agent.score.mean == pytest.approx(1.4)
