"""A preset's sizes and periods, fitted to a task and around what the user gave."""

from collections.abc import Mapping
from typing import Any

from qwell.config import (
    BASE_VALUES,
    FIELDS,
    Config,
    applies,
    is_neutral,
    is_whole_run,
    keeps_frames,
    unmet_need,
    value_of,
)
from qwell.errors import InputError, suggestion
from qwell.presets.image_settings import for_images
from qwell.presets.named import AUTO_LINEAR, AUTO_NETWORK, AUTO_TABLE, PRESETS
from qwell.presets.traits import Traits
from qwell.presets.translation import GivenAlgorithm

ROLLOUT_STEPS = 100  # divides most budgets, and spreads a call's fixed cost thinly enough
EPSILON_STEPS = 20_000
REPLAY_BYTES = 2**28  # the most that a replay of unstated size may take
PICTURE_BYTES = 2**30
SEQUENCE_SPACING = 10

# The most Q-values for which `auto` takes a table: beyond them, generalising is quicker.
TABLE_CELLS, COMPILED_TABLE_CELLS = 10_000, 200_000


class _Draft(dict[str, Any]):
    """Settings on their way to a `Config`."""

    def __init__(self, preset: Mapping[str, Any], given: Mapping[str, Any]) -> None:
        self.preset, learner = preset, preset.get("learner", "network")
        self.given = {
            name: value_of(name, value)
            for name, value in given.items()
            if applies(FIELDS[name], learner)
        }
        super().__init__({**BASE_VALUES, **preset, **self.given})

    def unless_given(self, **fitted: Any) -> None:
        self.update({name: value for name, value in fitted.items() if name not in self.given})

    def is_unused(self, name: str) -> bool:
        return not applies(FIELDS[name], self["learner"]) or bool(unmet_need(name, self))

    def has(self, name: str, value: Any) -> bool:
        return bool(self[name] == value_of(name, value))


def resolve(
    given: Mapping[str, Any], traits: Traits, defaults: Mapping[str, Any] | None = None
) -> Config:
    """The user's checked settings over the preset's, and the rest fitted around them.

    A command's own `defaults` come between the two, and are never refused for having no effect.
    """
    defaults = defaults or {}
    draft, changes = _draft_with_changes(given, traits, defaults)
    own = draft["algo"] if isinstance(draft["algo"], GivenAlgorithm) else None
    if own:
        draft |= {"algo": own.name, "algorithm": own.algorithm}
    for name, value in changes.items():
        if own and value_of(name, value) != own.settings.get(name):
            own.require_adjustable(name)
        if not (applies(FIELDS[name], draft["learner"]) or is_neutral(name, value)):
            raise InputError(
                f"{name} does not apply to {draft['algo']}. Leave it unset, or change algo."
            )
    for name, need in _ineffective(draft, changes, traits, defaults).items():
        raise InputError(f"{name} needs {need}, so it has no effect here. Leave it unset.")
    return Config(**draft)


def ineffective(given: Mapping[str, Any], traits: Traits) -> dict[str, str]:
    """The settings that `resolve` would refuse for having no effect, and what each needs."""
    return _ineffective(*_draft_with_changes(given, traits, {}), traits, {})


def learner_for(given: Mapping[str, Any], traits: Traits) -> str:
    return _draft_with_changes(given, traits, {})[0]["learner"]


def _ineffective(
    draft: _Draft, changes: Mapping[str, Any], traits: Traits, defaults: Mapping[str, Any]
) -> dict[str, str]:
    found = {}
    for name, value in changes.items():
        need = unmet_need(name, draft)
        if not is_whole_run(changes):  # which may be of a run on another task
            need = need or traits.unmet_needs.get(name)
        if need and not is_neutral(name, value):
            others = {other: each for other, each in changes.items() if other != name}
            if not _fitted({**defaults, **others}, traits).has(name, value):
                found[name] = need
    return found


def _draft_with_changes(
    given: Mapping[str, Any], traits: Traits, defaults: Mapping[str, Any]
) -> tuple[_Draft, dict[str, Any]]:
    """The draft, and those of the given settings that it would not have had anyway.

    Only these count as given, since the rest is fitted around what is given: repeating a value
    that the run already has must not change the learner or anything else.
    """
    changes = {k: v for k, v in given.items() if k == "algo" or is_whole_run(given)}
    while True:
        draft = _fitted({**defaults, **changes}, traits)
        missing = {
            name: value
            for name, value in given.items()
            if name not in changes
            and not (is_neutral(name, value) if draft.is_unused(name) else draft.has(name, value))
        }
        if not missing:
            return draft, changes
        changes |= missing


def _fitted(given: Mapping[str, Any], traits: Traits) -> _Draft:
    algo = given.get("algo", "auto")
    if isinstance(algo, GivenAlgorithm):  # what an object states is obeyed, as a keyword is
        preset = {
            k: v for k, v in algo.settings.items() if k not in ("envs", "rollout", "recurrent")
        }
        preset = {name: value for name, value in preset.items() if value != BASE_VALUES[name]}
        given = {**algo.settings, **given}
    elif algo in PRESETS:
        preset = _auto(given, traits) if algo == "auto" else PRESETS[algo].settings
    else:
        advice = suggestion(algo, PRESETS, "`qwell list` shows them.")
        raise InputError(f"There is no algorithm {algo}.{advice}")
    if traits.picture_side and "learner" not in preset:
        preset = for_images(algo, preset, given, traits)
    draft = _Draft(preset, given)
    if draft["learner"] != preset.get("learner", "network"):
        raise InputError(f"{algo} has no learner={draft['learner']}. Choose it with algo instead.")
    _yield_to_given_parts(draft)
    if draft["learner"] == "linear":
        _fit_table(draft, traits)
    if traits.atari and (budget := draft["steps"]):  # the papers' runs are 50 million steps
        draft.unless_given(
            replay_size=min(draft["replay_size"], max(budget, 100_000)),
            target_every=min(draft["target_every"], max(budget // 20, 500)),
        )
    _fit_envs(draft, traits)
    _fit_periods(draft, traits)
    return draft


def _auto(given: Mapping[str, Any], traits: Traits) -> dict[str, Any]:
    """A table where one suits, unless a given setting belongs to another kind of learner."""
    most = COMPILED_TABLE_CELLS if traits.compilable else TABLE_CELLS
    recipes = [AUTO_NETWORK, AUTO_LINEAR]
    if traits.single_index or 0 < (traits.table_cells or 0) <= most:
        recipes = [AUTO_TABLE, AUTO_LINEAR, AUTO_NETWORK]
    if given.keys() & {"train_every", "batch_size", "replay_size"}:
        recipes.sort(key=lambda recipe: recipe is not AUTO_NETWORK)
    if given.get("learner") == "counts" and traits.table_cells:
        recipes = [AUTO_TABLE]
    for recipe in recipes:
        learner = recipe.settings.get("learner", "network")
        fits = all(
            applies(FIELDS[name], learner) or is_neutral(name, value)
            for name, value in given.items()
        )
        if fits and given.get("learner", learner) == learner:
            return recipe.settings
    return recipes[0].settings


def _yield_to_given_parts(draft: _Draft) -> None:
    """A preset's part gives way to a part of the user's that it cannot work with."""
    if draft["network"]:
        draft.unless_given(dueling=False, layer_norm=False, noisy=False, convolutions="none")
    if draft["recurrent"] != draft.preset.get("recurrent", False):
        _fit_memory_switch(draft)
    if draft["actors"] and not draft["noisy"]:
        draft.unless_given(epsilon_schedule="ladder")
    if draft["epsilon_schedule"] == "ladder":
        draft.unless_given(epsilon_start=draft.preset.get("epsilon_start", 0.4))
    if draft["munchausen"] or not draft["target_network"]:
        draft.unless_given(double=draft["double"] and draft["learner"] == "linear")
    if not draft["replay"]:
        draft.unless_given(prioritized=False, warmup=0)
    if draft["distribution"] != "scalar":
        draft.unless_given(loss="squared", trace_decay=None, rescale_values=False)
    if not draft["normalize"] and draft["clip_rewards"]:  # the papers' units
        draft.unless_given(huber_width=1.0 if draft["loss"] == "huber" else None)
        draft.unless_given(value_range=10.0 if draft["distribution"] == "categorical" else None)
    if draft["recurrent"]:
        if draft.given.get("n_step", 1) > 1:
            draft.unless_given(trace_decay=None)
        if draft["trace_decay"] is None:
            draft.unless_given(retrace=False)
        else:
            draft.unless_given(n_step=1)
    elif draft["trace_decay"] is not None and draft["learner"] == "network":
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


def _fit_memory_switch(draft: _Draft) -> None:
    """A sample changes from a step to a sequence, or back, and so must the batches."""
    if not draft["recurrent"]:
        draft.unless_given(curiosity=0.0, retrace=False)
        draft.unless_given(
            batch_size=64, train_every=10.0, cut_traces=draft["trace_decay"] is not None
        )
    elif draft["replay"]:
        draft.unless_given(
            batch_size=16, train_every=50.0, target_every=max(draft["target_every"], 500)
        )
    else:
        sequences = max(draft["batch_size"] // 20, 1)
        draft.unless_given(batch_size=sequences, train_every=2 * draft["train_every"])


def _fit_table(draft: _Draft, traits: Traits) -> None:
    if draft["replay"]:
        draft.unless_given(train_every=12.5, batch_size=100, replay_size=1_000_000)
    else:
        draft.unless_given(train_every=1.0, batch_size=1)
    if "learning_rate" in draft.given:  # a textbook's α is constant
        draft.unless_given(anneal=False)
    if draft["bootstrap"] == "none" and "n_step" not in draft.given:
        draft["n_step"] = min(traits.longest_episode(), 1000)


def _fit_envs(draft: _Draft, traits: Traits) -> None:
    preset, budget = draft.preset, draft["steps"]
    rollout_steps = ROLLOUT_STEPS
    if "rollout" in preset:
        rollout_steps = preset.get("envs", BASE_VALUES["envs"]) * preset["rollout"]
    if draft["learner"] != "network":  # a table's round is so cheap that the call would dominate
        rollout_steps *= 2
    if budget:
        rollout_steps = min(
            rollout_steps, max(ROLLOUT_STEPS, budget // 2000 * ROLLOUT_STEPS), budget
        )
    if draft["target_network"] and draft["target_update"] == "hard":
        rollout_steps = min(rollout_steps, draft["target_every"])
    if draft["replay"]:
        rollout_steps = min(rollout_steps, draft["replay_size"] // _window(draft))
    if traits.fixed_num_envs:
        if draft.given.get("envs", traits.fixed_num_envs) != traits.fixed_num_envs:
            raise InputError(
                f"envs={draft['envs']} is impossible: an instance is never copied, so there can be "
                f"only {traits.fixed_num_envs}. Give its class, a factory or an id instead."
            )
        draft["envs"] = traits.fixed_num_envs
    elif actors := draft["actors"]:
        draft.unless_given(envs=actors * max(draft["envs"] // actors, 1))
    else:
        # Each copy should see several episodes through.
        most = min(rollout_steps, (draft["episodes"] or 10**9) // 25, (budget or 10**9) // 500)
        draft.unless_given(
            envs=max(
                n for n in (1, 2, 4, 5, 10, draft["envs"]) if n <= min(max(most, 1), draft["envs"])
            )
        )
    rollout = max(rollout_steps // draft["envs"], 1)
    if draft["recurrent"] and draft["replay"]:  # a sequence can begin only where a round does
        rollout = min(SEQUENCE_SPACING, draft["sequence_length"])
    elif draft["recurrent"]:  # a round is a sequence
        rollout = draft["sequence_length"]
    elif draft["learner"] != "linear":
        rollout = max(rollout, 1 if draft["replay"] else draft["n_step"])
    else:  # a table should act on what it has just learnt
        rollout = min(rollout, 10 if draft["bootstrap"] != "none" else 25)
    draft.unless_given(rollout=rollout)


def _window(draft: _Draft) -> int:
    if not draft["recurrent"]:
        return draft["n_step"]
    return draft["burn_in"] + draft["sequence_length"] + max(draft["rollout"], SEQUENCE_SPACING)


def _fit_periods(draft: _Draft, traits: Traits) -> None:
    least_replay = max(draft["envs"] * (draft["rollout"] + _window(draft)), draft["batch_size"])
    if not keeps_frames(draft):
        fitting = min(draft["replay_size"], REPLAY_BYTES // traits.step_bytes)
    else:
        room = draft["replay_size"] if traits.atari else PICTURE_BYTES // traits.frame_step_bytes
        fitting = min(draft["replay_size"], room)
    if draft["curiosity"] and "episodic_size" not in draft.given:
        draft["episodic_size"] = min(draft["episodic_size"], traits.longest_episode())
    draft.unless_given(replay_size=max(fitting, least_replay))
    if draft["replay"]:
        draft.unless_given(batch_size=min(draft["batch_size"], draft["replay_size"]))
    exploring = draft.preset.get("epsilon_steps", EPSILON_STEPS)
    if draft["learner"] in ("linear", "counts"):  # every cell needs its own visits
        thrifty = draft["replay"] or draft["learner"] == "counts"
        visits = 100 if not thrifty else 25 if traits.compiled else 8
        exploring = max(exploring, min(visits * (traits.table_cells or 1000), 2_000_000))
    if budget := draft["steps"]:
        least = 1 if "epsilon_steps" in draft.preset else budget // 10
        draft.unless_given(
            warmup=min(draft["warmup"], budget // 10),
            epsilon_steps=max(min(exploring, budget // 2), least, 1),
            average_over=min(draft["average_over"], budget // 50),
        )
    elif draft["episodes"]:
        draft.unless_given(
            warmup=min(draft["warmup"], draft["episodes"] // 2),
            average_over=min(draft["average_over"], draft["episodes"] // 10),
        )
    else:
        draft.unless_given(epsilon_steps=exploring)
