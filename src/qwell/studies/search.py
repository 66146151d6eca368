"""Where `tune` looks: ranges around what a preset chose for the task."""

from collections.abc import Collection
from typing import Any, NamedTuple

from qwell.config import Config


class Range(NamedTuple):
    """Searched on a log scale; in whole numbers if the ends are."""

    low: float
    high: float


Space = dict[str, Range | list[Any]]

WIDTHS = {"32": (32, 32), "64": (64, 64), "128": (128, 128), "256": (256, 256)}


def _around(value: float, factor: float, least: float = 0, most: float = float("inf")) -> Range:
    low, high = max(value / factor, least), min(max(value * factor, least), most)
    return (
        Range(max(round(low), 1), max(round(high), 1))
        if isinstance(value, int)
        else Range(low, high)
    )


def search_space(config: Config, fixed: Collection[str]) -> Space:
    """It leaves a named preset its parts, and leaves out what is set or has no effect."""
    space: Space = {"gamma": sorted({0.9, 0.95, 0.98, 0.99, 0.995, 0.999, config.gamma})}
    space["learning_rate"] = _around(config.learning_rate, 10, most=1.0)
    if config.epsilon_schedule == "linear" and config.uses("epsilon_steps"):
        budget, start = config.steps or 1, config.epsilon_start
        space["epsilon_steps"] = Range(max(budget // 50, 1), budget)
        space["epsilon_end"] = Range(min(0.002, start / 2), min(0.2, start / 2))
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


def suggest(trial: Any, space: Space) -> dict[str, Any]:
    """An Optuna trial's choices, as settings."""
    chosen = {}
    for name, each in space.items():
        if not isinstance(each, Range):
            chosen[name] = trial.suggest_categorical(name, each)
        elif isinstance(each.low, int):
            chosen[name] = trial.suggest_int(name, *each, log=True)
        else:
            chosen[name] = trial.suggest_float(name, *each, log=True)
    return as_settings(chosen)


def as_settings(chosen: dict[str, Any]) -> dict[str, Any]:
    short = {k: float(f"{v:.3g}") if isinstance(v, float) else v for k, v in chosen.items()}
    return short | ({"hidden": WIDTHS[chosen["hidden"]]} if "hidden" in chosen else {})
