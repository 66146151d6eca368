"""Fits whichever kind of Q-function a config names to a data set."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from qwell.algorithms.batch_fitting import BatchFit
from qwell.algorithms.counting import Counts
from qwell.config import BASE_VALUES, EXPLORATION, Config, is_whole_run, without_unused
from qwell.envs.layout.rows import Layout
from qwell.errors import InputError
from qwell.maths.planning import state_numbers, whole_range
from qwell.offline.deep_fit import DeepFit
from qwell.presets import resolving
from qwell.presets.traits import Traits
from qwell.presets.translation import GivenAlgorithm, build_algorithm
from qwell.q_functions.linear import table_of
from qwell.types import Parameters, Trajectory

ROLLOUT_UPDATES = 10
# A network's schedules count a step for each update.
FOR_NETWORKS: dict[str, Any] = {"learner": "network", "envs": 1, "rollout": ROLLOUT_UPDATES}
FOR_NETWORKS |= {"train_every": 1.0, "warmup": 0}
FOR_NETWORKS |= {"prioritized": False, "noisy": False, "hold_actions": False}
NOT_FOR_LOGS: tuple[str, ...] = ("prioritized", "noisy", "trace_decay", "clip_rewards")
NOT_FOR_LOGS += ("rescale_values", "episodes", "stop_at", "warm_start", "overlap", "actors")
NOT_FOR_LOGS += ("seconds", "history", "count_based")
NOT_FOR_LOGS += ("seeds", "ray")
# How a run plays. A training run's config.toml lists these, and may still serve a fit.
PLAYING = {*EXPLORATION, "envs", "rollout", "train_every", "warmup", "replay_size", "twin"}
PLAYING |= {"evaluate_every", "checkpoint_every", "workers", "goal", "picture_size", "life_loss"}
PLAYING |= {"autoregressive"}
ENOUGH_TRIES = 30  # for each pair in the log, on average, before `auto` trusts a table


class LogFit(NamedTuple):
    q: Any
    parameters: Parameters
    history: list[dict[str, float]]


def config_for_log(given: Mapping[str, Any], steps: Trajectory, layout: Layout) -> Config:
    """A step is an update here, and the parts that only help to explore are left out."""
    if isinstance(given.get("algo"), GivenAlgorithm):
        stated = {k: v for k, v in given["algo"].settings.items() if v is not None}
        without_unused(stated, NOT_FOR_LOGS, "a log")
    given = without_unused(given, NOT_FOR_LOGS, "a log")
    config = _resolved({k: v for k, v in given.items() if k not in PLAYING}, steps, layout)
    if not is_whole_run(given):
        changed = [name for name in PLAYING if given.get(name) != getattr(config, name)]
        without_unused(given, changed, "a log")
        if config.learner != "network" and "steps" in given:
            raise InputError(
                f"steps counts a network's updates, and the {config.learner} learner fits the "
                "whole log at once. Leave it unset."
            )
    return config


def _resolved(given: Mapping[str, Any], steps: Trajectory, layout: Layout) -> Config:
    table, cells, count = whole_range(steps), None, len(steps.reward)
    if table and not layout.actions.is_factored:
        states = state_numbers(steps.observation, *table)
        pairs = len(np.unique(states * layout.actions.count + steps.action))
        cells = 1 if layout.width == 1 or count >= ENOUGH_TRIES * pairs else None
    algo = given.get("algo", "auto")
    chosen = resolving.resolve(given, Traits(1, cells))
    if chosen.learner == "linear" or (chosen.learner == "network" and not chosen.replay):
        raise InputError(
            f"{chosen.algo} with these settings learns as it plays, so it cannot use a log. "
            "Use auto, lspi, fitted-q, or a preset with replay."
        )
    if layout.actions.is_factored and chosen.learner != "network":
        raise InputError(f"{chosen.algo} cannot learn an action of several parts. Use auto.")
    if chosen.keeps_frames:
        raise InputError(
            "A fit to a log takes each row as the whole state, so it has no recurrent, "
            "frame_stack, curiosity or convolutions. Use auto or a preset of the DQN family."
        )
    if chosen.learner != "network":
        return chosen
    horizon = 1 / max(1 - chosen.gamma, 0.002)
    fitted = {
        "cut_traces": True,
        "layer_norm": False,  # with it, values flatten out where the log is thin
        "steps": int(min(max(round(40 * horizon), 3000, count / 12), 50_000)),
        "target_every": max(round(chosen.target_every / chosen.train_every), 1),
        "average_over": 100 * (chosen.average_over > 0),
    }
    if isinstance(algo, GivenAlgorithm):  # what an object states is obeyed, as a keyword is
        stated = {name for name, value in algo.settings.items() if value != BASE_VALUES[name]}
        fitted = {name: value for name, value in fitted.items() if name not in stated}
    return resolving.resolve(given, Traits(1), fitted | FOR_NETWORKS)


def categories_for(steps: Trajectory, layout: Layout) -> tuple[int, ...]:
    """A lone column of whole numbers is an index, not a quantity."""
    table = whole_range(steps) if layout.width == 1 else None
    if table and not any(layout.observations.categories) and 0 <= table[0][0] < 5000 - table[1][0]:
        return (int(table[0][0]) + table[1][0],)
    return layout.observations.categories


def fit_steps(config: Config, steps: Trajectory, layout: Layout, support: float) -> LogFit:
    actions = layout.actions.count
    if config.learner == "network":
        fit = DeepFit(config, categories_for(steps, layout), layout)
        return LogFit(*fit.policy(steps, support))
    if config.learner == "counts":
        table = whole_range(steps)
        assert table is not None
        lowest, sizes = table
        counts = Counts(sizes, lowest, actions)
        counts.add(steps)
        sweeps = counts.solve(config.gamma, optimistic=False, effort=100)
        q: Any
        q, parameters = table_of(counts.table(sweeps), lowest, sizes, "grid")
        losses = [0.5 * sweeps.change**2]
    else:
        algorithm = build_algorithm(config)
        assert isinstance(algorithm, BatchFit)
        q, parameters, losses = algorithm.fit(steps, layout)
    return LogFit(q, parameters, [{"step": len(steps.reward), "loss": loss} for loss in losses])
