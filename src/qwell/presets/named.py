"""The named algorithms, each a few lines over `qwell.parts`, with sizes that suit small tasks."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any

from qwell import algorithms, parts
from qwell.config import BASE_VALUES
from qwell.presets.translation import settings_of


def dqn() -> algorithms.QLearning:
    """Replay, a target network and the Huber loss"""
    return algorithms.QLearning(  # its loss is `QLearning.loss`, in algorithms/q_learning.py
        network=parts.Network(parts.MLP((64, 64))),
        values=parts.Scalar(penalty="huber"),
        target=parts.NStep(1),
        target_network=parts.TargetNetwork(every=800),
        replay=parts.Uniform(),
        exploration=parts.EpsilonGreedy(),
        optimizer=parts.Adam(3e-3),
        train_every=8.0,
    )


def dqn_2013() -> algorithms.QLearning:
    """DQN with replay and no target network"""
    return replace(dqn(), values=parts.Scalar(), target_network=None)


def double_dqn() -> algorithms.QLearning:
    """DQN that chooses and values the next action separately"""
    return replace(dqn(), target=parts.NStep(1, double=True))


def dueling_dqn() -> algorithms.QLearning:
    """Double DQN with a dueling head"""
    network = parts.Network(head=parts.Dueling())
    return replace(double_dqn(), network=network, optimizer=parts.Adam(3e-3, clip_norm=10.0))


def per_dqn() -> algorithms.QLearning:
    """Double DQN with prioritized replay"""
    return replace(double_dqn(), replay=parts.Prioritized(exponent=0.6))


def noisy_dqn() -> algorithms.QLearning:
    """DQN that explores by weight noise"""
    return replace(dqn(), exploration=parts.NoisyNets())


def c51() -> algorithms.QLearning:
    """DQN over a categorical distribution of returns"""
    return replace(dqn(), values=parts.Categorical(51), batch_size=64)


def qr_dqn() -> algorithms.QLearning:
    """DQN over quantiles of the return"""
    return replace(dqn(), values=parts.Quantile(32), batch_size=64)


def rainbow() -> algorithms.QLearning:
    """Double, dueling, prioritized, noisy, categorical and three-step"""
    return replace(
        c51(),
        network=parts.Network(head=parts.Dueling()),
        target=parts.NStep(3, double=True),
        replay=parts.Prioritized(),
        exploration=parts.NoisyNets(),
    )


def pqn() -> algorithms.QLearning:
    """λ-returns and layer normalisation, with no replay and no target network"""
    return algorithms.QLearning(
        network=parts.Network(parts.MLP(layer_norm=True)),
        target=parts.Lambda(trace_decay=0.65),
        target_network=None,
        replay=parts.LatestRollout(),
        optimizer=parts.Adam(3e-3, clip_norm=10.0),
        envs=25,
        rollout=40,
        train_every=25.0,
        batch_size=100,
    )


def r2d2() -> algorithms.QLearning:
    """An LSTM that learns from replayed sequences, with a ladder of ε"""
    return algorithms.QLearning(
        network=parts.Network(parts.MLP((64,)), parts.LSTM(64), parts.Dueling(hidden=(64,))),
        values=parts.Scalar(rescale=True),
        target=parts.NStep(5, double=True),
        target_network=parts.TargetNetwork(every=1000),
        replay=parts.Prioritized(exponent=0.9, importance_start=0.6),
        exploration=parts.EpsilonGreedy(start=0.4, schedule="ladder"),
        optimizer=parts.Adam(2e-3, clip_norm=40.0),
        rollout=10,
        batch_size=16,
        train_every=50.0,
    )


def ngu() -> algorithms.QLearning:
    """R2D2 with Retrace and a family of policies that seek novelty"""
    return replace(
        r2d2(),
        bonus=parts.NeverGiveUp(beta=0.3, family=8),
        target=parts.Retrace(double=True, trace_decay=0.95),
        target_network=parts.TargetNetwork(every=600),
        replay=parts.Prioritized(200_000, exponent=0.9, importance_start=0.6),
        # A run this short must try a new state's actions sooner than the paper's.
        exploration=parts.EpsilonGreedy(start=0.7, schedule="ladder"),
        train_every=100.0,
    )


def agent57() -> algorithms.QLearning:
    """NGU with separate intrinsic values, and a bandit that picks the policy"""
    return replace(ngu(), bonus=parts.NeverGiveUp(beta=0.3, family=8, split=True, bandit=True))


def auto_network() -> algorithms.QLearning:
    """Whatever works best, chosen from the spaces and the data"""
    return algorithms.QLearning(
        network=parts.Network(parts.MLP(layer_norm=True), head=parts.Dueling()),
        target=parts.NStep(8, double=True, cut_traces=True),
        target_network=parts.TargetNetwork(every=150, update="soft"),
        exploration=parts.EpsilonGreedy(end=0.03, hold_actions=True),
        optimizer=parts.Adam(2e-3),
        average_over=1000,
        await_reward=True,
    )


def auto_linear() -> algorithms.TemporalDifference:
    """What `auto` takes for a table with a learning rate, or for features"""
    exploration = parts.EpsilonGreedy(end=0.1, hold_actions=True)
    return replace(q_learning(), exploration=exploration, await_reward=True)


def auto_table() -> algorithms.CertaintyEquivalence:
    """What `auto` takes where states are few"""
    exploration = parts.EpsilonGreedy(end=0.1, hold_actions=True)
    return algorithms.CertaintyEquivalence(exploration=exploration, warmup=0)


def q_learning() -> algorithms.TemporalDifference:
    """A table that learns the greedy policy's values"""
    return algorithms.TemporalDifference(exploration=parts.EpsilonGreedy(end=0.1), cut_traces=True)


def sarsa() -> algorithms.TemporalDifference:
    """A table that learns from the action really taken"""
    return algorithms.TemporalDifference(bootstrap="taken")


def expected_sarsa() -> algorithms.TemporalDifference:
    """Sarsa, averaged over the next action"""
    return algorithms.TemporalDifference(bootstrap="expected")


def double_q() -> algorithms.TemporalDifference:
    """Two tables, each valuing the other's choice"""
    return replace(q_learning(), double=True)


def monte_carlo() -> algorithms.TemporalDifference:
    """A table that averages whole returns"""
    # A rate that the user gives stays constant, but giving the preset's own changes nothing and so
    # still anneals. This is just off 0.01, so that a textbook's 0.01 is constant.
    return replace(q_learning(), bootstrap="none", cut_traces=False, learning_rate=0.0101)


def lspi() -> algorithms.LSPI:
    """Least-squares policy iteration on a batch of steps"""
    return algorithms.LSPI()


def fitted_q() -> algorithms.FittedQ:
    """Q iteration with trees or neighbours on a batch of steps"""
    return algorithms.FittedQ()


class Preset:
    """A named algorithm as settings, which a task's traits and the user's keywords go over."""

    def __init__(self, make: Callable[[], algorithms.Algorithm]) -> None:
        self.make, self.summary = make, make.__doc__ or ""

    @cached_property
    def settings(self) -> dict[str, Any]:
        described = settings_of(self.make())
        if described.get("noisy"):  # ε is left to fitting, since without replay it is still needed
            del described["epsilon_start"], described["epsilon_end"]
        return {name: value for name, value in described.items() if value != BASE_VALUES[name]}


AUTO_NETWORK, AUTO_LINEAR, AUTO_TABLE = map(Preset, (auto_network, auto_linear, auto_table))
_WITHOUT_NETWORK = (q_learning, sarsa, expected_sarsa, double_q, monte_carlo, lspi, fitted_q)
_FEED_FORWARD = (dqn_2013, dqn, double_dqn, dueling_dqn, per_dqn, noisy_dqn, c51, qr_dqn, rainbow)
PRESETS = {"auto": AUTO_NETWORK} | {
    make.__name__.replace("_", "-"): Preset(make)
    for make in (*_WITHOUT_NETWORK, *_FEED_FORWARD, pqn, r2d2, ngu, agent57)
}
