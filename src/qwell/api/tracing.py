"""Record a short run of the real deep learner, a step at a time."""

import dataclasses
import os
from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import numpy as np

from qwell.config import Config
from qwell.envs.task import Task
from qwell.errors import InputError, RunError
from qwell.learners.deep import DeepLearner
from qwell.loops.host import HostLoop
from qwell.loops.training import Training
from qwell.presets import PRESETS
from qwell.report.pages import destination, write_page
from qwell.report.survey import every_state, values_at
from qwell.runs import settings as user_settings
from qwell.types import Array, Parameters, Trajectory

# Small and plain, so that each number can be checked by hand.
DEFAULTS: dict[str, Any] = {"algo": "dqn", "steps": 100, "gamma": 0.9, "hidden": (8,)}
DEFAULTS |= {"optimizer": "sgd", "loss": "squared", "anneal": False, "target_every": 10}
DEFAULTS |= {"replay_size": 32, "epsilon_end": 0.5}
FIXED: dict[str, Any] = {"envs": 1, "rollout": 1, "n_step": 1, "normalize": False, "twin": False}
FIXED |= {"distribution": "scalar", "noisy": False, "munchausen": False, "average_over": 0}
FIXED |= {"trace_decay": None, "episodes": None, "stop_at": None, "evaluate_every": 0}
FIXED |= {"recurrent": False, "frame_stack": 1, "convolutions": "none", "rescale_values": False}
FIXED |= {"clip_rewards": False, "huber_width": None, "value_range": None, "actors": None}
MOST_STEPS, MOST_BATCH, MOST_SLOTS, MOST_ACTIONS = 1000, 64, 1000, 32
MOST_STATES, SAMPLED_STATES, MOST_WEIGHTS = 40, 12, 500


class Update(NamedTuple):
    """As the learner reports it, with an entry for each sample."""

    slots: Array
    weights: Array
    targets: Array
    losses: Array
    priorities: Array
    outputs: Array


def _config(task: Task, given: Mapping[str, Any]) -> Config:
    for name in given.keys() & FIXED.keys():
        if given[name] != FIXED[name]:
            raise InputError(f"A trace shows plain one-step updates, so it cannot set {name}.")
    preset = PRESETS[given["algo"]].settings if given.get("algo") in PRESETS else {}
    parts = ("learner", "distribution", "noisy", "trace_decay", "recurrent")
    if any(preset.get(name) for name in parts) or given.get("learner", "network") != "network":
        raise InputError(
            "A trace shows a network's one-step updates on mean values. Use dqn, dqn-2013, "
            "double-dqn, dueling-dqn or per-dqn."
        )
    batch = 4 if given.get("replay", True) else 1
    # Raw numbers can be large, and plain gradient descent then needs a smaller step.
    rate = 0.2 if all(task.layout.observations.categories) else 0.005
    fitted = {"batch_size": batch, "warmup": batch - 1, "learning_rate": rate, "train_every": 1.0}
    fixed = {name: value for name, value in FIXED.items() if value is not None}
    config = user_settings.config_for(task, DEFAULTS | fitted | fixed | dict(given))
    sizes = [
        ("steps", config.steps or 0, MOST_STEPS),
        ("batch_size", config.batch_size, MOST_BATCH),
        ("replay_size", config.replay_size, MOST_SLOTS),
    ]
    for name, size, most in sizes:
        if size > most:
            raise InputError(f"{name}={size} is too much to read in a trace. Give {most} or less.")
    if config.train_every < 1:
        raise InputError(
            "A trace shows one update a step at most. Give a train_every of 1 or more."
        )
    if task.is_vector or task.jax_env or task.game or task.layout.actions.count > MOST_ACTIONS:
        raise InputError(
            f"A trace needs a single Python environment with {MOST_ACTIONS} actions or fewer. "
            "Try qwell/Corridor-v0."
        )
    return config


def _plain(values: Array) -> Any:
    """Seven digits, which is all that float32 holds; None for an illegal action."""
    if np.ndim(values):
        return [_plain(each) for each in values]
    return float(f"{values:.7g}") if np.isfinite(values) else None


class _Tracer:
    def __init__(self, task: Task, config: Config) -> None:
        self.task, self.config = task, config
        self.training = training = Training(task, config, started=False)
        assert isinstance(training.learner, DeepLearner)
        assert isinstance(training.loop, HostLoop)
        self._heard: list[Update] = []
        self.learner = dataclasses.replace(training.learner, witness=self._hear)
        training.loop = HostLoop(self.learner, training.loop.copies, task.layout, False)
        training.loop.start(training.rng)
        self.networks = [self._networks()]  # before each step, and after the last
        self.visited: list[Array] = []

    def _hear(self, *arrays: Array) -> None:
        self._heard.append(Update(*(np.array(array).ravel() for array in arrays)))

    def _networks(self) -> tuple[Parameters, Parameters]:
        """The online one, and the one that targets come from."""
        online, target = self.training.parameters(), self.training.state.target
        return online, online if target is None else online | {"weights": np.array(target)}

    def values(self, parameters: Parameters, observations: Array, mask: Array = None) -> Any:
        values = values_at(self.learner.q, parameters, observations)
        return _plain(values if mask is None else np.where(mask, values, -np.inf))

    def name(self, row: Array) -> str:
        shown = (row + self.task.layout.observations.start)[:6]
        return ", ".join(f"{value:.3g}" for value in shown) + "…" * (len(row) > 6)

    def _transition(self, stored: Trajectory, slot: int) -> dict[str, Any]:
        return {
            "slot": slot,
            "state": self.name(stored.observation[slot]),
            "action": int(stored.action[slot]),
            "reward": _plain(stored.reward[slot]),
            "next": self.name(stored.next_observation[slot]),
            "terminated": float(stored.terminated[slot]),
        }

    def _batch(self, update: Update, stored: Trajectory) -> list[dict[str, Any]]:
        online, old = self.networks[-1]
        batch = jax.tree.map(lambda x: x[update.slots], stored)
        columns = {
            "next_values": self.values(old, batch.next_observation, batch.next_mask),
            "next_online": self.values(online, batch.next_observation, batch.next_mask),
            "target": _plain(update.targets),
            "value": _plain(update.outputs),
            "error": _plain(update.targets - update.outputs),
            "weight": _plain(update.weights),
            "loss": _plain(update.losses),
        }
        return [
            self._transition(stored, int(slot))
            | {name: column[row] for name, column in columns.items()}
            for row, slot in enumerate(update.slots)
        ]

    def step(self) -> dict[str, Any]:
        training, plan = self.training, self.training.plan(1)
        slot = int(training.state.memory.ring.head)
        training.state, chunk = training.loop.advance(
            training.state, plan, training.clock.steps, training.rng, lambda _: False
        )
        row = training.account(plan, chunk)
        if training.record.broken:
            raise RunError(f"The values diverged at step {row['step']}. Lower learning_rate.")
        jax.effects_barrier()
        stored = jax.tree.map(lambda x: np.array(x)[:, 0], training.state.memory.ring.steps)
        seen = jax.tree.map(lambda x: x[slot : slot + 1], stored)
        _, largest, low, high = np.array(training.state.parameters["units"])
        step = self._transition(stored, slot) | {
            "ended": bool(chunk.ended.any()),
            "epsilon": _plain(row["epsilon"]),
            "explored": bool(plan.dice.explore.any()),
            "values": self.values(self.networks[-1][0], seen.observation, seen.mask)[0],
            "batch": self._batch(self._heard.pop(), stored) if self._heard else [],
            "loss": row.get("loss"),
            "huber_width": _plain(max(largest, (high - low) / 2)),
            "learning_rate": _plain(plan.learning_rate[0]),
            "target_mix": float(plan.target_mix[0]) * self.config.target_network,
        }
        self.visited.append(seen.observation[0])
        self.networks.append(self._networks())
        return step

    def states(self) -> Array:
        """All of them if they are few, and else some of those visited."""
        sizes = self.task.layout.observations.sizes
        if sizes and np.prod(sizes, dtype=float) <= MOST_STATES:
            return every_state(self.task)
        distinct = np.unique(self.visited, axis=0)
        return distinct[:: -(-len(distinct) // SAMPLED_STATES)]

    def layers(self, parameters: Parameters) -> Any:
        """Each layer's matrix, with its bias as the last row."""
        if self.config.network or parameters["weights"].size > MOST_WEIGHTS:
            return None
        parts = jax.device_get(self.learner.q.body.tree(parameters["weights"]))
        return [_plain(np.vstack(parts[first : first + 2])) for first in range(0, len(parts), 2)]


def trace(env: Any, *, to: str | os.PathLike[str] | None = None, **settings: Any) -> dict[str, Any]:
    """Run a small DQN for a few steps, and record all that each one did.

    Args:
        env: As for `train`.
        to: An HTML file, in which to step through it.
        **settings: As for `train`, such as `replay=False` or `target_network=False`.

    Returns:
        The page's data. `networks` has an entry before each of `steps`, and one after the last.
    """
    given = user_settings.gather(None, settings)
    page = None if to is None else destination(to, ".html", ".htm")
    with user_settings.open_task(env, given) as task:
        tracer = _Tracer(task, config := _config(task, given))
        steps = [tracer.step() for _ in range(config.steps or 0)]
        states, actions = tracer.states(), task.layout.actions
    data = {
        "settings": config.as_table(),
        "actions": [str(actions.element(index)) for index in range(actions.count)],
        "states": [tracer.name(row) for row in states],
        "steps": steps,
        "networks": [
            {
                "online": tracer.values(online, states),
                "target": tracer.values(old, states),
                "layers": tracer.layers(online),
            }
            for online, old in tracer.networks
        ],
    }
    if page:
        write_page(page, "trace.html", trace=data)
    return data
