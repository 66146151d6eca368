"""Deep Q-learning on a fixed data set.

Masks do the work: they hold its targets to the actions that the log supports, or to those of a
policy whose value is wanted.
"""

import dataclasses
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import numpy as np
import optax

from qwell.algorithms import refusals
from qwell.algorithms.algorithm import Spec
from qwell.algorithms.normalization import Normalizer
from qwell.algorithms.q_learning import LearnerState, QLearning
from qwell.config import Config
from qwell.envs.layout.rows import Layout
from qwell.errors import InputError, RunError
from qwell.parts.replay import Uniform
from qwell.presets.translation import build_algorithm
from qwell.q_functions.greedy import in_blocks, values_program
from qwell.q_functions.supported import SupportedQ
from qwell.replay import ring
from qwell.system import programs, runtime
from qwell.training.schedule import Clock, make_schedule
from qwell.types import Array, Parameters, Schedule, Trajectory

ITERATION_ROLLOUTS = 25
# So many steps in a row, from so many places, set the scales.
SCALING_STEPS, SCALING_PLACES = 512, 32
IMITATION = (1000, 128)  # updates and batch size
RELABELLINGS = 8


def values_at(q: Any, parameters: Parameters, observation: Array, mask: Array | None) -> Array:
    views = observation if mask is None else np.hstack([observation, mask], dtype=np.float32)
    return in_blocks(values_program(q, observation.shape[1]), runtime.placed(parameters, q), views)


def _padded(column: Array, extra: int) -> Array:
    """To a power of two, so that logs of like size share a compiled program."""
    rows = 1 << (len(column) + extra).bit_length()
    padded = np.zeros((rows, 1, *column.shape[1:]), column.dtype)
    padded[: len(column), 0] = column
    return padded


def _learn(algorithm: QLearning, state: LearnerState, log: ring.Ring, schedules: Schedule) -> Any:
    def one_rollout(state: LearnerState, schedule: Schedule) -> Any:
        state, metrics = algorithm.learn(state._replace(replay=log), schedule)
        return state._replace(replay=None), metrics  # type: ignore[arg-type]

    return jax.lax.scan(one_rollout, state, schedules)


def _normalize(algorithm: QLearning, state: LearnerState, steps: Trajectory, gamma: Array) -> Any:
    normalizer = Normalizer(algorithm.q, is_on=algorithm.normalize, preserves_outputs=False)
    return normalizer.update(state, steps, gamma, np.float32(1))


def _imitate(
    q: SupportedQ, parameters: Parameters, observations: Array, actions: Array, rate: Array
) -> Array:
    optimizer = optax.adam(lambda count: rate * (1 - count / len(actions)))

    def loss(weights: Array, observation: Array, action: Array) -> Array:
        logits = q.logits(parameters | {"imitator": weights}, observation)
        logs = q.parts.within_parts(jax.nn.log_softmax, logits)
        return -(logs * q.parts.one_hot(action)).sum(-1).mean()

    def update(carry: Any, batch: Any) -> Any:
        weights, state = carry
        change, state = optimizer.update(jax.grad(loss)(weights, *batch), state)
        return (weights + change, state), None

    start = (parameters["imitator"], optimizer.init(parameters["imitator"]))
    return jax.lax.scan(update, start, (observations, actions))[0][0]


def _or_else(allowed: Array, legal: Array) -> Array:
    return np.where(allowed.any(-1, keepdims=True), allowed, legal)


class DeepFit:
    """In `config`, a step is an update."""

    def __init__(self, config: Config, categories: tuple[int, ...], layout: Layout) -> None:
        self._config = config
        algorithm = build_algorithm(config)
        if not (isinstance(algorithm, QLearning) and type(algorithm.replay) is Uniform):
            raise InputError("A fit to a log needs QLearning with Uniform replay. Change algo.")
        replay = Uniform(size=1)  # the log takes its place
        spec = Spec.of(layout)._replace(categories=categories, masked=False)
        self.algorithm = dataclasses.replace(algorithm, replay=replay, spec=spec)
        if layout.actions.is_factored:
            refusals.require_factorable(self.algorithm)
        self.q = self.algorithm.q

    def _start(self, steps: Trajectory, rng: np.random.Generator, slack: int) -> LearnerState:
        count = len(steps.reward)
        rows = (
            rng.integers(count, size=SCALING_PLACES) + np.arange(SCALING_STEPS)[:, None]
        ) % count
        rows[0, :2] = steps.reward.argmin(), steps.reward.argmax()  # however rare they are
        runs = jax.tree.map(lambda x: x[rows], steps._replace(mask=None, next_mask=None))
        rewards = np.array([steps.reward.min(initial=0), steps.reward.max(initial=0)], np.float32)
        _, scales = self.algorithm.normalizer.init(SCALING_PLACES)
        state = self.algorithm.init(rng).learner._replace(
            replay=None,
            # The units are set once, so they must hold the largest reward, even a lone one.
            scales=scales._replace(reward=np.abs(rewards).max()),
            # No new step corrects a value that drifts, so targets stay near what rewards allow.
            limits=slack * rewards / max(1 - self._config.gamma, 1e-6),
        )
        normalize = programs.shared(_normalize, self.algorithm)
        return normalize(runtime.placed(state, self.q), runs, np.float32(self._config.gamma))

    def values(
        self,
        steps: Trajectory,
        next_mask: Array,
        updates: int,
        state: LearnerState | None = None,
        actor: Callable[[Parameters], Array] | None = None,
    ) -> tuple[Parameters, list[dict[str, float]]]:
        """Learn the values of acting greedily within `next_mask`, and log each iteration.

        `actor` gives the greedy action at each step. Returns run on wherever the log agrees.
        """
        config, algorithm = dataclasses.replace(self._config, steps=updates), self.algorithm
        rng = np.random.default_rng(config.seed)
        state = self._start(steps, rng, slack=1) if state is None else state
        pad = partial(_padded, extra=config.n_step)
        filled = np.int32(len(steps.reward) + config.n_step - 1)
        log = ring.Ring(jax.tree.map(pad, steps._replace(next_mask=next_mask)), filled, filled)
        log = runtime.placed(log, self.q)
        iteration = ITERATION_ROLLOUTS * config.rollout_steps
        relabel_every = iteration * max(updates // iteration // RELABELLINGS, 1)
        learn, history = programs.shared(_learn, algorithm, donate=0), []
        for done in range(0, updates, iteration):
            if actor and done and done % relabel_every == 0:
                agrees = self.q.parts.are_equal(actor(state.averaged), steps.action)
                agrees = runtime.placed(pad(agrees), self.q)
                log = log._replace(steps=log.steps._replace(is_greedy=agrees))
            values = algorithm.hyperparameters()
            schedule = make_schedule(
                algorithm, values, config, Clock(done), ITERATION_ROLLOUTS, rng
            )
            left = updates - done - np.arange(0, iteration, config.rollout_steps)
            due = left.clip(0, config.rollout_steps).astype(np.int32)
            state, metrics = learn(state, log, schedule._replace(updates=due))
            loss, value, _ = (float(np.sum(np.asarray(each)) / due.sum()) for each in metrics)
            if not np.isfinite(loss):
                raise RunError("The values diverged. Lower learning_rate or gamma.")
            history.append({"step": min(done + iteration, updates), "loss": loss, "value": value})
        return jax.device_get(state.averaged), history

    def policy(
        self, steps: Trajectory, support: float
    ) -> tuple[Any, Parameters, list[dict[str, float]]]:
        """The best policy among the actions that the log supports."""
        count, rng = len(steps.reward), np.random.default_rng(self._config.seed)
        state = self._start(steps, rng, slack=2)  # values at a limit could not be ranked
        legal = (
            np.ones((count, self.q.actions), bool) if steps.next_mask is None else steps.next_mask
        )
        q, extra = self.q, {}
        if support:
            own = {each.name: getattr(q, each.name) for each in dataclasses.fields(q)}
            q = SupportedQ(**own, support=support)
            start = state.parameters | {"imitator": q.imitator.flattening.random(rng)}
            rows = rng.integers(count, size=IMITATION)
            rate = np.float32(min(count * 1e-6, 5e-3))  # a short log is soon memorised
            imitate = programs.shared(_imitate, q)
            extra["imitator"] = np.asarray(
                imitate(start, steps.observation[rows], steps.action[rows], rate)
            )
            supported = programs.shared(SupportedQ.supported, q)
            allowed = legal & in_blocks(supported, start | extra, steps.next_observation)
            legal = q.parts.within_parts(_or_else, allowed, legal)

        def actor(parameters: Parameters) -> Array:
            return q.parts.best(values_at(q, parameters | extra, steps.observation, steps.mask))

        fitted, history = self.values(steps, legal, self._config.steps or 1, state, actor)
        return q, fitted | extra, history
