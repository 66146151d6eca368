"""Named algorithms as short lists of parts, and the sizes and periods that fit a task."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from qwell.config import FIELDS, Config, applies
from qwell.errors import InputError, suggestion


class Preset(NamedTuple):
    summary: str
    settings: dict[str, Any]


DQN = {"loss": "huber", "learning_rate": 2e-3, "train_every": 8.0, "target_every": 500}
DOUBLE = DQN | {"double": True}
DISTRIBUTIONAL = DQN | {"loss": "squared"}

PRESETS = {
    "auto": Preset(
        "Whatever works best, chosen from the spaces and the data",
        {"double": True, "dueling": True, "layer_norm": True, "n_step": 8, "cut_traces": True}
        | {"hold_actions": True, "target_update": "soft", "target_every": 250}
        | {"learning_rate": 2e-3, "average_over": 1000},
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
        | {"clip_norm": 10.0, "envs": 25, "rollout": 40, "train_every": 25.0, "batch_size": 100},
    ),
}

ROUND_STEPS = 100  # divides most budgets, and spreads a call's fixed cost thinly enough
EPSILON_STEPS = 20_000
REPLAY_BYTES = 2**28  # the most that a replay of unstated size may take


@dataclass(frozen=True)
class Traits:
    """What a preset may know of a task."""

    step_bytes: int  # that one transition takes in replay
    fixed_copies: int | None = None


def resolve(given: Mapping[str, Any], traits: Traits) -> Config:
    """The user's checked settings over the preset's, and the rest fitted around them."""
    algo = given.get("algo", "auto")
    if algo not in PRESETS:
        advice = suggestion(algo, PRESETS) or " `qwell list` shows them."
        raise InputError(f"There is no algorithm {algo}.{advice}")
    chosen = {name: field.default_factory() for name, field in FIELDS.items()}  # type: ignore[misc]
    chosen |= PRESETS[algo].settings | dict(given)

    def unless_given(**fitted: Any) -> None:
        chosen.update({name: value for name, value in fitted.items() if name not in given})

    _yield_to_given_parts(chosen, unless_given)
    _fit_copies(chosen, given, traits, unless_given)
    _fit_periods(chosen, traits, unless_given)
    config = Config(**chosen)
    for name in given:
        if not applies(FIELDS[name], config.learner):
            raise InputError(f"{name} does not apply to {algo}. Leave it unset.")
    return config


def _yield_to_given_parts(chosen: dict[str, Any], unless_given: Any) -> None:
    """A preset's part gives way to a part of the user's that it cannot work with."""
    if chosen["network"]:
        unless_given(dueling=False, layer_norm=False, noisy=False)
    if chosen["munchausen"] or not chosen["target_network"]:
        unless_given(double=False)
    if not chosen["replay"]:
        unless_given(prioritized=False, warmup=0)
    if chosen["distribution"] != "scalar":
        unless_given(loss="squared", trace_decay=None)
    if not chosen["replay"] and chosen["trace_decay"] is not None:
        unless_given(n_step=1)
        if chosen["n_step"] > 1:
            unless_given(trace_decay=None)
    if chosen["replay"] and chosen["trace_decay"] is not None:
        unless_given(n_step=8)
    if chosen["noisy"]:
        unless_given(epsilon_start=0.0, hold_actions=False)
    unless_given(epsilon_end=min(chosen["epsilon_end"], chosen["epsilon_start"]))
    unless_given(epsilon_start=max(chosen["epsilon_end"], chosen["epsilon_start"]))


def _fit_copies(
    chosen: dict[str, Any], given: Mapping[str, Any], traits: Traits, unless_given: Any
) -> None:
    preset = PRESETS[chosen["algo"]].settings
    round_steps = preset["envs"] * preset["rollout"] if "rollout" in preset else ROUND_STEPS
    if budget := chosen["steps"]:
        round_steps = min(round_steps, max(ROUND_STEPS, budget // 2000 * ROUND_STEPS), budget)
    if chosen["target_network"] and chosen["target_update"] == "hard":
        round_steps = min(round_steps, chosen["target_every"])
    if chosen["replay"]:
        round_steps = min(round_steps, chosen["replay_size"] // (1 + chosen["n_step"]))
    if traits.fixed_copies:
        if given.get("envs", traits.fixed_copies) != traits.fixed_copies:
            raise InputError(
                f"envs={given['envs']} is impossible: an instance is never copied, so there can be "
                f"only {traits.fixed_copies}. Give its class, a factory or an id instead."
            )
        chosen["envs"] = traits.fixed_copies
    else:
        # Each copy should see several episodes through.
        most = min(round_steps, (chosen["episodes"] or 10**9) // 25, (budget or 10**9) // 500)
        unless_given(envs=max(n for n in (1, 2, 4, 5, 10, chosen["envs"]) if n <= max(most, 1)))
    shortest = 1 if chosen["replay"] else chosen["n_step"]
    unless_given(rollout=max(round_steps // chosen["envs"], shortest))


def _fit_periods(chosen: dict[str, Any], traits: Traits, unless_given: Any) -> None:
    least_replay = max(
        chosen["envs"] * (chosen["rollout"] + chosen["n_step"]), chosen["batch_size"]
    )
    fitting = min(chosen["replay_size"], REPLAY_BYTES // traits.step_bytes)
    unless_given(replay_size=max(fitting, least_replay))
    if chosen["replay"]:
        unless_given(batch_size=min(chosen["batch_size"], chosen["replay_size"]))
    if budget := chosen["steps"]:
        unless_given(
            warmup=min(chosen["warmup"], budget // 10),
            epsilon_steps=max(min(EPSILON_STEPS, budget // 2), budget // 10, 1),
            average_over=min(chosen["average_over"], budget // 50),
        )
    elif chosen["episodes"]:
        unless_given(
            warmup=min(chosen["warmup"], chosen["episodes"] // 2),
            average_over=min(chosen["average_over"], chosen["episodes"] // 10),
        )
    else:
        unless_given(epsilon_steps=EPSILON_STEPS)
