"""The settings that `tune` searches, in ranges around what a preset chose for the task."""

from collections.abc import Collection
from typing import TYPE_CHECKING, Any, NamedTuple

from qwell.config import Config

if TYPE_CHECKING:
    import optuna


class Range(NamedTuple):
    """A range that is searched on a log scale, in whole numbers if its ends are whole."""

    low: float
    high: float


SearchSpace = dict[str, Range | list[Any]]

WIDTHS = {"32": (32, 32), "64": (64, 64), "128": (128, 128), "256": (256, 256)}


def _around(value: float, factor: float, least: float = 0, most: float = float("inf")) -> Range:
    low = max(value / factor, least)
    high = min(max(value * factor, least), most)
    if isinstance(value, int):
        return Range(max(round(low), 1), max(round(high), 1))
    return Range(low, high)


def search_space(config: Config, fixed: Collection[str]) -> SearchSpace:
    """The preset keeps its parts. Settings that are `fixed` or have no effect are left out."""
    space: SearchSpace = {"gamma": sorted({0.9, 0.95, 0.98, 0.99, 0.995, 0.999, config.gamma})}
    space["learning_rate"] = _around(config.learning_rate, 10, most=1.0)
    if config.epsilon_schedule == "linear" and config.uses("epsilon_steps"):
        budget = config.steps or 1
        highest = config.epsilon_start / 2
        space["epsilon_steps"] = Range(max(budget // 50, 1), budget)
        space["epsilon_end"] = Range(min(0.002, highest), min(0.2, highest))
    if config.trace_decay is not None:
        space["trace_decay"] = sorted({0.3, 0.5, 0.65, 0.8, 0.9, 0.95, config.trace_decay})
    elif config.n_step > 1 and config.bootstrap != "none":
        space["n_step"] = Range(2, min(4 * config.n_step, 20))
    if config.learner == "network":
        space["batch_size"] = _around(config.batch_size, 2)
        space["train_every"] = _around(config.train_every, 3)
        if config.convolutions == "none":
            space["hidden"] = list(WIDTHS)
        space["target_every"] = _around(config.target_every, 8, least=config.round_steps)
    if config.curiosity:
        space["curiosity"] = _around(config.curiosity, 5)
    space["tilings"] = [4, 8, 16, 32]
    if config.features in ("tiles", "rbf", "grid") and not config.grid_step:
        space["bins"] = Range(3, 16)
    space["order"] = Range(2, 7)
    return {name: each for name, each in space.items() if name not in fixed and config.uses(name)}


def suggest(trial: "optuna.Trial", space: SearchSpace) -> dict[str, Any]:
    """An Optuna trial's choices, as settings."""
    chosen: dict[str, Any] = {}
    for name, each in space.items():
        if not isinstance(each, Range):
            chosen[name] = trial.suggest_categorical(name, each)
        elif isinstance(each.low, int):
            chosen[name] = trial.suggest_int(name, each.low, int(each.high), log=True)
        else:
            chosen[name] = trial.suggest_float(name, each.low, each.high, log=True)
    return as_settings(chosen)


def as_settings(chosen: dict[str, Any]) -> dict[str, Any]:
    """Round Optuna's floats to three digits, and turn its name for `hidden` into widths."""
    settings = {k: float(f"{v:.3g}") if isinstance(v, float) else v for k, v in chosen.items()}
    if "hidden" in chosen:
        settings["hidden"] = WIDTHS[chosen["hidden"]]
    return settings
