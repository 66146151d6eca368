"""Named algorithms as short lists of parts, and the sizes and periods that fit a task."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from qwell.config import FIELDS, Config, applies
from qwell.errors import InputError, suggestion


class Preset(NamedTuple):
    summary: str
    settings: dict[str, Any]


TABLE: dict[str, Any] = {"learner": "linear", "replay": False, "target_network": False, "warmup": 0}
TABLE |= {"learning_rate": 0.3, "epsilon_end": 0.1}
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
        "A table that averages whole returns", TABLE | {"bootstrap": "none", "learning_rate": 0.01}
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
}

ROUND_STEPS = 100  # divides most budgets, and spreads a call's fixed cost thinly enough
EPSILON_STEPS = 20_000
REPLAY_BYTES = 2**28  # the most that a replay of unstated size may take

# The most Q-values for which `auto` takes a table: beyond them, generalising is quicker.
TABLE_CELLS, COMPILED_TABLE_CELLS = 10_000, 200_000


@dataclass(frozen=True)
class Traits:
    """What a preset may know of a task."""

    step_bytes: int  # that one transition takes in replay
    table_cells: int | None = None  # states × actions, where the states can be counted
    single_index: bool = False  # the state is one category, with no structure to generalise over
    fixed_copies: int | None = None
    compiled: bool = False
    longest_episode: Callable[[], int] = lambda: 1000


class _Draft(dict[str, Any]):
    """Settings on their way to a `Config`."""

    def __init__(self, preset: Mapping[str, Any], given: Mapping[str, Any]) -> None:
        defaults = {name: field.default_factory() for name, field in FIELDS.items()}  # type: ignore[operator]
        super().__init__({**defaults, **preset, **given})
        self.preset, self.given = preset, given

    def unless_given(self, **fitted: Any) -> None:
        self.update({name: value for name, value in fitted.items() if name not in self.given})


def resolve(given: Mapping[str, Any], traits: Traits) -> Config:
    """The user's checked settings over the preset's, and the rest fitted around them."""
    algo = given.get("algo", "auto")
    if algo not in PRESETS:
        advice = suggestion(algo, PRESETS) or " `qwell list` shows them."
        raise InputError(f"There is no algorithm {algo}.{advice}")
    preset = _auto(given, traits) if algo == "auto" else PRESETS[algo].settings
    draft = _Draft(preset, given)
    if draft["learner"] != preset.get("learner", "network"):
        raise InputError(f"{algo} has no learner={draft['learner']}. Choose it with algo instead.")
    for name in given:
        if not applies(FIELDS[name], draft["learner"]):
            raise InputError(f"{name} does not apply to {algo}. Leave it unset, or change algo.")
    _yield_to_given_parts(draft)
    if draft["learner"] == "linear":
        _fit_table(draft, traits)
    _fit_copies(draft, traits)
    _fit_periods(draft, traits)
    return Config(**draft)


def _auto(given: Mapping[str, Any], traits: Traits) -> dict[str, Any]:
    """A table where one suits, unless a given setting belongs to another kind of learner."""
    most = COMPILED_TABLE_CELLS if traits.compiled else TABLE_CELLS
    recipes = [AUTO_NETWORK, AUTO_LINEAR]
    if traits.single_index or 0 < (traits.table_cells or 0) <= most:
        recipes = [AUTO_COUNTS, AUTO_LINEAR, AUTO_NETWORK]
    if given.keys() & {"train_every", "batch_size", "replay_size"}:
        recipes.sort(key=lambda recipe: recipe is not AUTO_NETWORK)
    if given.get("learner") == "counts" and traits.table_cells:
        recipes = [AUTO_COUNTS]
    for recipe in recipes:
        learner = recipe.get("learner", "network")
        fits = all(applies(FIELDS[name], learner) for name in given)
        if fits and given.get("learner", learner) == learner:
            return recipe
    return recipes[0]


def _yield_to_given_parts(draft: _Draft) -> None:
    """A preset's part gives way to a part of the user's that it cannot work with."""
    if draft["network"]:
        draft.unless_given(dueling=False, layer_norm=False, noisy=False)
    if draft["munchausen"] or not draft["target_network"]:
        draft.unless_given(double=draft["double"] and draft["learner"] == "linear")
    if not draft["replay"]:
        draft.unless_given(prioritized=False, warmup=0)
    if draft["distribution"] != "scalar":
        draft.unless_given(loss="squared", trace_decay=None)
    if draft["trace_decay"] is not None and draft["learner"] == "network":
        draft.unless_given(n_step=8 if draft["replay"] else 1)
        if draft["n_step"] > 1 and not draft["replay"]:
            draft.unless_given(trace_decay=None)
    if draft["noisy"] and draft["replay"]:  # without a replay of the warm-up, noise is too little
        draft.unless_given(epsilon_start=0.0, hold_actions=False)
    if draft["epsilon_schedule"] == "constant":
        draft.unless_given(epsilon_start=draft.given.get("epsilon_end", 0.1))
    draft.unless_given(epsilon_end=min(draft["epsilon_end"], draft["epsilon_start"]))
    draft.unless_given(epsilon_start=max(draft["epsilon_end"], draft["epsilon_start"]))
    if draft["episodes"]:
        draft.unless_given(steps=None)


def _fit_table(draft: _Draft, traits: Traits) -> None:
    if draft["replay"]:
        draft.unless_given(train_every=12.5, batch_size=100, replay_size=1_000_000)
    else:
        draft.unless_given(train_every=1.0, batch_size=1)
    if "learning_rate" in draft.given:  # a textbook's α is constant
        draft.unless_given(anneal=False)
    if draft["bootstrap"] == "none" and "n_step" not in draft.given:
        draft["n_step"] = min(traits.longest_episode(), 1000)


def _fit_copies(draft: _Draft, traits: Traits) -> None:
    preset, budget = draft.preset, draft["steps"]
    round_steps = preset["envs"] * preset["rollout"] if "rollout" in preset else ROUND_STEPS
    if draft["learner"] != "network":  # a table's round is so cheap that the call would dominate
        round_steps *= 2
    if budget:
        round_steps = min(round_steps, max(ROUND_STEPS, budget // 2000 * ROUND_STEPS), budget)
    if draft["target_network"] and draft["target_update"] == "hard":
        round_steps = min(round_steps, draft["target_every"])
    if draft["replay"]:
        round_steps = min(round_steps, draft["replay_size"] // draft["n_step"])
    if traits.fixed_copies:
        if draft.given.get("envs", traits.fixed_copies) != traits.fixed_copies:
            raise InputError(
                f"envs={draft['envs']} is impossible: an instance is never copied, so there can be "
                f"only {traits.fixed_copies}. Give its class, a factory or an id instead."
            )
        draft["envs"] = traits.fixed_copies
    else:
        # Each copy should see several episodes through.
        most = min(round_steps, (draft["episodes"] or 10**9) // 25, (budget or 10**9) // 500)
        draft.unless_given(
            envs=max(n for n in (1, 2, 4, 5, 10, draft["envs"]) if n <= max(most, 1))
        )
    rollout = max(round_steps // draft["envs"], 1)
    if draft["learner"] != "linear":
        rollout = max(rollout, 1 if draft["replay"] else draft["n_step"])
    else:  # a table should act on what it has just learnt
        rollout = min(rollout, 10 if draft["bootstrap"] != "none" else 25)
    draft.unless_given(rollout=rollout)


def _fit_periods(draft: _Draft, traits: Traits) -> None:
    least_replay = max(draft["envs"] * (draft["rollout"] + draft["n_step"]), draft["batch_size"])
    fitting = min(draft["replay_size"], REPLAY_BYTES // traits.step_bytes)
    draft.unless_given(replay_size=max(fitting, least_replay))
    if draft["replay"]:
        draft.unless_given(batch_size=min(draft["batch_size"], draft["replay_size"]))
    exploring = EPSILON_STEPS
    if draft["learner"] in ("linear", "counts"):  # every cell needs its own visits
        thrifty = draft["replay"] or draft["learner"] == "counts"
        visits = 100 if not thrifty else 25 if traits.compiled else 8
        exploring = max(exploring, min(visits * (traits.table_cells or 1000), 2_000_000))
    if budget := draft["steps"]:
        draft.unless_given(
            warmup=min(draft["warmup"], budget // 10),
            epsilon_steps=max(min(exploring, budget // 2), budget // 10, 1),
            average_over=min(draft["average_over"], budget // 50),
        )
    elif draft["episodes"]:
        draft.unless_given(
            warmup=min(draft["warmup"], draft["episodes"] // 2),
            average_over=min(draft["average_over"], draft["episodes"] // 10),
        )
    else:
        draft.unless_given(epsilon_steps=exploring)
