"""Fits whichever kind of Q-function a config names to a data set."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from qwell import presets
from qwell.config import EXPLORATION, Config, is_whole_run, without_unused
from qwell.envs.layout.rows import Layout
from qwell.errors import InputError
from qwell.learners.build import linear_q
from qwell.learners.counting import Counts
from qwell.maths.planning import state_numbers
from qwell.models.linear import LinearQ, table_of
from qwell.offline.deep import DeepFit
from qwell.system.machine import require_memory
from qwell.types import Array, Parameters, Trajectory

ROUND_UPDATES = 10
# A network's schedules count a step for each update.
FOR_NETWORKS: dict[str, Any] = {"learner": "network", "envs": 1, "rollout": ROUND_UPDATES}
FOR_NETWORKS |= {"train_every": 1.0, "warmup": 0}
FOR_NETWORKS |= {"prioritized": False, "noisy": False, "hold_actions": False}
NOT_FOR_LOGS: tuple[str, ...] = ("prioritized", "noisy", "trace_decay", "clip_rewards")
NOT_FOR_LOGS += ("rescale_values", "episodes", "stop_at", "warm_start", "overlap", "actors")
NOT_FOR_LOGS += ("seeds", "ray")
# How a run plays. A training run's config.toml lists these, and may still serve a fit.
PLAYING = {*EXPLORATION, "envs", "rollout", "train_every", "warmup", "replay_size", "twin"}
PLAYING |= {"evaluate_every", "checkpoint_every", "workers", "goal", "picture_size", "life_loss"}
MOST_TABLE_STATES = 1_000_000
ENOUGH_TRIES = 30  # for each pair in the log, on average, before `auto` trusts a table


class Fitted(NamedTuple):
    q: Any
    parameters: Parameters
    history: list[dict[str, float]]


def whole_range(steps: Trajectory) -> tuple[Array, tuple[int, ...]] | None:
    """The lowest values and the sizes of a table that holds the observations, if one can."""
    seen = (steps.observation, steps.next_observation)
    if not all((part == np.floor(part)).all() for part in seen):
        return None
    lowest = np.minimum(*(part.min(0) for part in seen))
    sizes = tuple(map(int, np.maximum(*(part.max(0) for part in seen)) - lowest + 1))
    return (lowest, sizes) if math.prod(sizes) <= MOST_TABLE_STATES else None


def config_for_log(given: Mapping[str, Any], steps: Trajectory, layout: Layout) -> Config:
    """A step is an update here, and the parts that only help to explore are left out."""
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
    if table:
        states = state_numbers(steps.observation, *table)
        pairs = len(np.unique(states * layout.actions.count + steps.action))
        cells = 1 if layout.width == 1 or count >= ENOUGH_TRIES * pairs else None
    algo = given.get("algo", "auto")
    chosen = presets.resolve(given, presets.Traits(1, cells))
    if chosen.learner == "linear" or (chosen.learner == "network" and not chosen.replay):
        raise InputError(
            f"{algo} with these settings learns as it plays, so it cannot use a log. Use auto, "
            "lspi, fitted-q, or a preset with replay."
        )
    if chosen.keeps_frames:
        raise InputError(
            "A fit to a log takes each row as the whole state, so it has no recurrent, frame_stack "
            "or convolutions. Use auto or a preset of the DQN family."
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
    return presets.resolve(given, presets.Traits(1), fitted | FOR_NETWORKS)


def categories_for(steps: Trajectory, layout: Layout) -> tuple[int, ...]:
    """A lone column of whole numbers is an index, not a quantity."""
    table = whole_range(steps) if layout.width == 1 else None
    if table and not any(layout.observations.categories) and 0 <= table[0][0] < 5000 - table[1][0]:
        return (int(table[0][0]) + table[1][0],)
    return layout.observations.categories


def fit_steps(config: Config, steps: Trajectory, layout: Layout, support: float) -> Fitted:
    actions, gamma = layout.actions.count, config.gamma
    if config.learner == "network":
        fit = DeepFit(config, categories_for(steps, layout), actions)
        return Fitted(*fit.policy(steps, support))
    table = whole_range(steps)
    if config.learner == "counts":
        assert table is not None
        counts = Counts(table[1], table[0], actions, gamma)
        counts.add(steps)
        sweeps = counts.solve(hopeful=False, effort=100)
        q, parameters = table_of(counts.table(sweeps), *table, "grid")
        losses = [0.5 * sweeps.change**2]
    elif config.learner == "lspi":
        from qwell.offline.least_squares import fit_lspi

        q, placement = _linear(config, steps, layout, table)
        if not q.basis.sparse:
            size = 32 * len(steps.reward) * q.basis.size + 40 * (actions * q.basis.size) ** 2
            require_memory(size, "lspi with these features", "Use fewer features or steps.")
        bootstrap = config.bootstrap != "none"
        parameters, losses = fit_lspi(q, placement, steps, actions, gamma, bootstrap)
    else:
        from qwell.offline.fitted_q import fit_fitted_q

        q, parameters, losses = fit_fitted_q(steps, actions, gamma, config.regressor, config.seed)
    return Fitted(q, parameters, [{"step": len(steps.reward), "loss": loss} for loss in losses])


def _linear(
    config: Config, steps: Trajectory, layout: Layout, table: Any
) -> tuple[LinearQ, Parameters]:
    """Unless told otherwise: a table for whole numbers, and smooth features for the rest."""
    binned = config.bins or config.grid_step
    if config.features in (None, "one-hot") and not binned and not layout.observations.sizes:
        if table:
            q = LinearQ("grid", table[1])
            return q, q.placement(table[0] - 0.5, table[0] - 0.5 + table[1])
        if config.features is None:
            smooth: Any = "rbf" if layout.width <= 2 else "polynomial"
            config = dataclasses.replace(config, features=smooth)
    return linear_q(config, layout, lambda needed: steps.observation)
