"""Named algorithms as short lists of parts, with sizes that suit small tasks."""

from typing import Any, NamedTuple


class Preset(NamedTuple):
    summary: str
    settings: dict[str, Any]


TABLE: dict[str, Any] = {"learner": "linear", "replay": False, "target_network": False, "warmup": 0}
# A given α stays constant unless it is the preset's own, so these avoid a textbook's round numbers.
TABLE |= {"learning_rate": 0.301, "epsilon_end": 0.1}
ON_POLICY = TABLE | {"epsilon_end": 0.02}
BATCH = {"steps": 50_000, "hold_actions": True, "warmup": 0}
DQN = {"loss": "huber", "learning_rate": 3e-3, "train_every": 8.0, "target_every": 800}
DOUBLE = DQN | {"double": True}
DISTRIBUTIONAL = DQN | {"loss": "squared", "batch_size": 64}

AUTO_LINEAR = TABLE | {"hold_actions": True, "cut_traces": True, "await_reward": True}
AUTO_COUNTS = AUTO_LINEAR | {"learner": "counts", "await_reward": False}
AUTO_NETWORK: dict[str, Any] = {
    "double": True,
    "dueling": True,
    "layer_norm": True,
    "hold_actions": True,
}
AUTO_NETWORK |= {"n_step": 8, "cut_traces": True, "target_update": "soft", "target_every": 150}
AUTO_NETWORK |= {"learning_rate": 2e-3, "average_over": 1000, "epsilon_end": 0.03}
AUTO_NETWORK |= {"await_reward": True}

R2D2: dict[str, Any] = {"recurrent": True, "double": True, "dueling": True, "n_step": 5}
R2D2 |= {"prioritized": True, "priority_exponent": 0.9, "importance_start": 0.6}
R2D2 |= {"rescale_values": True, "epsilon_schedule": "ladder", "epsilon_start": 0.4}
R2D2 |= {"envs": 20, "rollout": 10, "batch_size": 16, "train_every": 50.0, "target_every": 1000}
R2D2 |= {"learning_rate": 2e-3, "clip_norm": 40.0}
NGU = R2D2 | {"curiosity": 0.3, "retrace": True, "trace_decay": 0.95, "n_step": 1}
NGU |= {"train_every": 100.0, "target_every": 600, "replay_size": 200_000}
NGU |= {"epsilon_start": 0.7}  # a run this short must try a new state's actions sooner

PRESETS = {
    "auto": Preset("Whatever works best, chosen from the spaces and the data", AUTO_NETWORK),
    "q-learning": Preset(
        "A table that learns the greedy policy's values", TABLE | {"cut_traces": True}
    ),
    "sarsa": Preset(
        "A table that learns from the action really taken", ON_POLICY | {"bootstrap": "taken"}
    ),
    "expected-sarsa": Preset(
        "Sarsa, averaged over the next action", ON_POLICY | {"bootstrap": "expected"}
    ),
    "double-q": Preset(
        "Two tables, each valuing the other's choice", TABLE | {"double": True, "cut_traces": True}
    ),
    "monte-carlo": Preset(
        "A table that averages whole returns",
        TABLE | {"bootstrap": "none", "learning_rate": 0.0101},
    ),
    "lspi": Preset(
        "Least-squares policy iteration on a batch of steps", BATCH | {"learner": "lspi"}
    ),
    "fitted-q": Preset(
        "Q iteration with trees or neighbours on a batch of steps", BATCH | {"learner": "fitted-q"}
    ),
    "dqn-2013": Preset(
        "DQN with replay and no target network", DQN | {"target_network": False, "loss": "squared"}
    ),
    "dqn": Preset("Replay, a target network and the Huber loss", DQN),
    "double-dqn": Preset("DQN that chooses and values the next action separately", DOUBLE),
    "dueling-dqn": Preset(
        "Double DQN with a dueling head", DOUBLE | {"dueling": True, "clip_norm": 10.0}
    ),
    "per-dqn": Preset(
        "Double DQN with prioritized replay",
        DOUBLE | {"prioritized": True, "priority_exponent": 0.6},
    ),
    "noisy-dqn": Preset("DQN that explores by weight noise", DQN | {"noisy": True}),
    "c51": Preset(
        "DQN over a categorical distribution of returns",
        DISTRIBUTIONAL | {"distribution": "categorical"},
    ),
    "qr-dqn": Preset(
        "DQN over quantiles of the return",
        DISTRIBUTIONAL | {"distribution": "quantile", "atoms": 32},
    ),
    "rainbow": Preset(
        "Double, dueling, prioritized, noisy, categorical and three-step",
        DISTRIBUTIONAL
        | {"double": True, "dueling": True, "prioritized": True, "noisy": True}
        | {"distribution": "categorical", "n_step": 3},
    ),
    "pqn": Preset(
        "λ-returns and layer normalisation, with no replay and no target network",
        {"replay": False, "target_network": False, "layer_norm": True, "trace_decay": 0.65}
        | {
            "learning_rate": 3e-3,
            "clip_norm": 10.0,
            "envs": 25,
            "rollout": 40,
            "train_every": 25.0,
            "batch_size": 100,
        },
    ),
    "r2d2": Preset("An LSTM that learns from replayed sequences, with a ladder of ε", R2D2),
    "ngu": Preset("R2D2 with Retrace and a family of policies that seek novelty", NGU),
    "agent57": Preset(
        "NGU with separate intrinsic values, and a bandit that picks the policy",
        NGU | {"split_values": True, "bandit": True},
    ),
}
