"""The deep learner on a fixed data set. Masks do the work: they hold its targets to the actions
that the log supports, or to those of a policy whose value is wanted.
"""

import dataclasses
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import numpy as np
import optax

from qwell.agent.programs import values_program
from qwell.config import Config
from qwell.errors import RunError
from qwell.learners.assemble import deep_learner
from qwell.learners.deep import DeepLearner, DeepState
from qwell.loops.schedule import Clock, make_plan
from qwell.models.supported import SupportedQ, imitator_for
from qwell.replay import ring
from qwell.replay.samplers import Memory
from qwell.system import programs, runtime
from qwell.types import Array, Parameters, Plan, Trajectory

CHUNK_ROUNDS = 25
SCALING_RUNS = (512, 32)  # so many steps in a row, from so many places, set the scales
IMITATION = (1000, 128)  # updates and batch size
RELABELLINGS = 8
BLOCK = 4096


def in_blocks(function: Any, parameters: Parameters, observations: Array) -> Array:
    """One shape of input means one program, and bounded memory, however long the log."""
    padded = np.resize(observations, (-(-len(observations) // BLOCK), BLOCK, observations.shape[1]))
    return np.concatenate([function(parameters, block) for block in padded])[: len(observations)]


def values_at(q: Any, parameters: Parameters, observation: Array, mask: Array | None) -> Array:
    views = observation if mask is None else np.hstack([observation, mask], dtype=np.float32)
    return in_blocks(values_program(q, observation.shape[1]), runtime.placed(parameters, q), views)


def _padded(column: Array, extra: int) -> Array:
    """To a power of two, so that logs of like size share a compiled program."""
    rows = 1 << (len(column) + extra).bit_length()
    padded = np.zeros((rows, 1, *column.shape[1:]), column.dtype)
    padded[: len(column), 0] = column
    return padded


def _improve(learner: DeepLearner, state: DeepState, memory: Memory, plans: Plan) -> Any:
    def one_round(state: DeepState, plan: Plan) -> Any:
        state, stats = learner.improve(state._replace(memory=memory), plan)
        return state._replace(memory=None), stats  # type: ignore[arg-type]

    return jax.lax.scan(one_round, state, plans)


def _imitate(
    q: SupportedQ, parameters: Parameters, observations: Array, actions: Array, rate: Array
) -> Array:
    optimizer = optax.adam(lambda count: rate * (1 - count / len(actions)))

    def loss(weights: Array, observation: Array, action: Array) -> Array:
        logits = q.logits(parameters | {"imitator": weights}, observation)
        return optax.softmax_cross_entropy(
            logits, jax.nn.one_hot(action, q.actions, dtype=logits.dtype)
        ).mean()

    def update(carry: Any, batch: Any) -> Any:
        weights, state = carry
        change, state = optimizer.update(jax.grad(loss)(weights, *batch), state)
        return (weights + change, state), None

    start = (parameters["imitator"], optimizer.init(parameters["imitator"]))
    return jax.lax.scan(update, start, (observations, actions))[0][0]


class DeepFit:
    """In `config`, a step is an update."""

    def __init__(self, config: Config, categories: tuple[int, ...], actions: int) -> None:
        self._config = config
        learner = deep_learner(
            dataclasses.replace(
                config, replay_size=config.batch_size + config.n_step + config.rollout
            ),
            categories,
            actions,
        )
        self.learner = dataclasses.replace(learner, preserves_outputs=False)

    def _placed(self, arrays: Any) -> Any:
        return runtime.placed(arrays, self.learner.q)

    def _start(self, steps: Trajectory, rng: np.random.Generator, slack: int) -> DeepState:
        length, places = SCALING_RUNS
        count = len(steps.reward)
        rows = (rng.integers(count, size=places) + np.arange(length)[:, None]) % count
        rows[0, :2] = steps.reward.argmin(), steps.reward.argmax()  # however rare they are
        runs = jax.tree.map(lambda x: x[rows], steps._replace(mask=None, next_mask=None))
        state = self.learner.initial_state(rng, runs)._replace(memory=None)  # type: ignore[arg-type]
        # No new step corrects a value that drifts, so targets are held near what the rewards allow.
        rewards = np.array([steps.reward.min(initial=0), steps.reward.max(initial=0)], np.float32)
        limits = slack * rewards / max(1 - self._config.gamma, 1e-6)
        # The units are set once, so they must hold the largest reward, even if it came only once.
        largest = np.abs(rewards).max()
        scales = state.scales._replace(reward=largest)
        state = state._replace(parameters=state.parameters | {"limits": limits}, scales=scales)
        rescale = programs.shared(DeepLearner.rescale, self.learner)
        return rescale(self._placed(state), runs, np.float32(self._config.gamma), np.float32(1))

    def values(
        self,
        steps: Trajectory,
        next_mask: Array,
        updates: int,
        state: DeepState | None = None,
        actor: Callable[[Parameters], Array] | None = None,
    ) -> tuple[Parameters, list[dict[str, float]]]:
        """Learn the values of acting greedily within `next_mask`, and log each chunk.

        `actor` gives the greedy action at each step. Returns run on wherever the log agrees.
        """
        config, learner = dataclasses.replace(self._config, steps=updates), self.learner
        rng, count = np.random.default_rng(config.seed), len(steps.reward)
        state = self._start(steps, rng, slack=1) if state is None else state
        stored = steps._replace(next_mask=next_mask)
        stored = jax.tree.map(partial(_padded, extra=config.n_step), stored)
        filled = np.int32(count + config.n_step - 1)
        memory, history = self._placed(Memory(ring.Ring(stored, filled, filled))), []
        chunk = CHUNK_ROUNDS * config.round_steps
        improve = programs.shared(_improve, learner, donate=0)
        for done in range(0, updates, chunk):
            if actor and done and done // chunk % max(updates // chunk // RELABELLINGS, 1) == 0:
                agrees = _padded(actor(learner.shipped(state)) == steps.action, config.n_step)
                relabelled = memory.ring.steps._replace(on_policy=self._placed(agrees))
                memory = Memory(memory.ring._replace(steps=relabelled))
            plan = make_plan(config, learner, Clock(done), CHUNK_ROUNDS, rng)
            left = updates - done - np.arange(0, chunk, config.round_steps)
            due = left.clip(0, config.round_steps).astype(np.int32)
            state, stats = improve(state, memory, plan._replace(updates=due))
            loss, value, _ = (float(np.sum(np.asarray(each)) / due.sum()) for each in stats)
            if not np.isfinite(loss):
                raise RunError("The values diverged. Lower learning_rate or gamma.")
            history.append({"step": min(done + chunk, updates), "loss": loss, "value": value})
        return jax.device_get(learner.shipped(state)), history

    def policy(
        self, steps: Trajectory, support: float
    ) -> tuple[Any, Parameters, list[dict[str, float]]]:
        """The best policy among the actions that the log supports."""
        plain, updates = self.learner.q, self._config.steps or 1
        rng = np.random.default_rng(self._config.seed)
        state = self._start(steps, rng, slack=2)  # values at a limit could not be ranked
        legal = np.ones((len(steps.reward), plain.actions), bool)
        legal = legal if steps.next_mask is None else steps.next_mask
        q, extra = plain, {}
        if support:
            fields = {field.name: getattr(plain, field.name) for field in dataclasses.fields(plain)}
            q = SupportedQ(**fields, support=support)
            extra["imitator"] = imitator_for(q.categories, q.actions).initial_weights(rng)
            rows = rng.integers(len(steps.reward), size=IMITATION)
            rate = np.float32(min(len(steps.reward) * 1e-6, 5e-3))  # a short log is soon memorised
            batches = (steps.observation[rows], steps.action[rows])
            extra["imitator"] = np.asarray(
                programs.shared(_imitate, q)(state.parameters | extra, *batches, rate)
            )
            parameters = state.parameters | extra
            supported = programs.shared(SupportedQ.supported, q)
            allowed = legal & in_blocks(supported, parameters, steps.next_observation)
            legal = np.where(allowed.any(-1, keepdims=True), allowed, legal)

        def actor(parameters: Parameters) -> Array:
            return values_at(q, parameters | extra, steps.observation, steps.mask).argmax(-1)

        fitted, history = self.values(steps, legal, updates, state, actor)
        return q, fitted | extra, history
