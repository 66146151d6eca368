"""An environment as the loops see it: its layout, its goal score, and ways to run copies of it."""

import contextlib
import math
import os
import time
from collections.abc import Callable, Mapping
from functools import cached_property, partial
from typing import Any

import gymnasium
import numpy as np

from qwell.config import name_of
from qwell.envs import sources
from qwell.envs.compiled import CompiledEnv
from qwell.envs.copies.atari import AtariCopies, AtariGame, Screen
from qwell.envs.copies.serial import SerialCopies, find_mask, mask_method
from qwell.envs.copies.vector import VectorCopies, has_mask_method
from qwell.envs.layout.actions import Actions
from qwell.envs.layout.featured import observations_of
from qwell.envs.layout.observations import MASK_KEY, Observations
from qwell.envs.layout.rows import Copies, Layout, at_step, ended
from qwell.envs.model import Model, from_table
from qwell.envs.protocols import LooseGym, as_gymnasium, five_values, is_jax_env, split_reset
from qwell.errors import InputError
from qwell.system.machine import usable_cores
from qwell.system.processes import WorkerError

# Beyond this, a step outweighs the round trip to a worker process many times over.
SLOW_STEP_SECONDS = 2e-4

STEP_BY_THEIR_MODEL = ("gymnasium.envs.toy_text.", "qwell.envs.builtin.")
HARMLESS_WRAPPERS = (
    gymnasium.wrappers.TimeLimit,
    gymnasium.wrappers.OrderEnforcing,
    gymnasium.wrappers.PassiveEnvChecker,
    gymnasium.wrappers.RecordEpisodeStatistics,
    LooseGym,
)


class Task:
    def __init__(
        self,
        source: Any,
        env_args: Mapping[str, Any] | None = None,
        max_episode_steps: int | None = None,
        action_bins: int | None = None,
        goal: str | None = None,
        features: Any = None,
        picture_size: int | None = None,
        life_loss: bool | None = None,
        envs: int | None = None,
        steps: int | None = None,
    ) -> None:
        """`envs` and `steps` are the user's own, which limit what is made and played unasked."""
        self._envs, self._steps = envs, steps
        self.held_out: Task | None = None  # where evaluations are played, if not here
        self.name = name_of(source)
        shaping = (action_bins, goal, features, picture_size, life_loss)
        self.again = partial(Task, source, env_args, max_episode_steps, *shaping)  # for an actor
        if sources.is_matrix(self.name) and goal is not None:  # there, it names a room
            env_args, goal = {**(env_args or {}), "goal": goal}, None
        self.env_args = env_args or None
        self._by_id = isinstance(source, str | os.PathLike) and ".py:" not in self.name
        self._imposed_limit = max_episode_steps
        screen = Screen(picture_size, bool(life_loss))
        self._make = sources.factory(source, env_args or {}, max_episode_steps, screen)
        self._made = self._make() if self._make else source
        self._cleanup = contextlib.ExitStack()
        self.is_vector = isinstance(self._made, gymnasium.vector.VectorEnv)
        self.jax_env: Any = None
        self.env: Any = self._made if self.is_vector else self._adapt(self._made, action_bins)
        self.game = self._made if isinstance(self._made, AtariGame) else None
        if self.game:  # so that a run records the whole protocol
            self.env_args = self.game.protocol
            if goal:
                raise InputError("An Atari game has no info but its score. Leave goal unset.")
        if self._make:
            self._cleanup.callback(self.env.close)
        if self.is_vector and max_episode_steps:
            raise InputError(
                "max_episode_steps cannot be added to a vector environment. Give the limit to its "
                "copies when you make it."
            )
        prefix = "single_" if self.is_vector else ""
        actions = Actions(getattr(self.env, prefix + "action_space"), action_bins)
        picture_size = None if self.jax_env else picture_size  # whose rows never pass through NumPy
        observations = observations_of(
            getattr(self.env, prefix + "observation_space"), features, picture_size
        )
        masked = self._gives_masks(observations, actions)
        self.layout = Layout(observations, actions, masked, goal)
        self._spec: Any = getattr(self.env, "spec", None)
        own = self.jax_env.inner if self.jax_env else self.game
        self.time_limit: int | None = max_episode_steps or (
            own.time_limit if own else getattr(self._spec, "max_episode_steps", None)
        )

    def _adapt(self, made: Any, action_bins: int | None) -> Any:
        if not is_jax_env(made[0] if isinstance(made, tuple) and made else made):
            return as_gymnasium(made)
        from qwell.envs.compiled.jax_envs import PythonView, adapt

        self.jax_env = adapt(made, action_bins)
        return PythonView(self.jax_env)

    def _gives_masks(self, observations: Observations, actions: Actions) -> bool:
        if self.jax_env:
            return self.jax_env.is_masked()
        if observations.has_mask:
            return True
        if self.is_vector:
            return MASK_KEY in self.env.reset(seed=0)[1] or has_mask_method(self.env)
        _, info = split_reset(self.env.reset(seed=0), observations.space)
        if find_mask(None, info, mask_method(self.env), False) is not None:
            return True
        # Some environments give a mask after a step, and none at the start.
        return MASK_KEY in (five_values(self.env.step(actions.element(0)))[4] or ())

    @cached_property
    def _as_registered(self) -> bool:
        spec = self._spec
        registered = gymnasium.registry.get(spec.id) if spec else None
        if spec is None or registered is None:
            return False
        arguments = {key: value for key, value in spec.kwargs.items() if key != "render_mode"}
        return (
            repr(arguments) == repr(registered.kwargs)
            and self.time_limit == registered.max_episode_steps
            and spec.additional_wrappers == registered.additional_wrappers
        )

    @property
    def threshold(self) -> float | None:
        """The registered score, which means nothing once the task has been changed."""
        return self._spec.reward_threshold if self._spec and self._as_registered else None

    @cached_property
    def model(self) -> Model | None:
        """The transitions, if the environment lists them and no wrapper may have changed them."""
        if self.is_vector:
            return None
        inner, sizes = self.env, self.layout.observations.sizes
        while isinstance(inner, HARMLESS_WRAPPERS):
            inner = inner.env
        if isinstance(model := getattr(inner, "model", None), Model):
            return model
        if not (sizes and hasattr(inner, "P")) or getattr(inner, "fickle_passenger", False):
            return None
        first = int(self.layout.observations.start[0]) if len(sizes) == 1 else 0
        states, actions = range(first, first + math.prod(sizes)), self.layout.actions
        starts = getattr(inner, "initial_state_distrib", None)
        return from_table(
            inner.P, states, range(actions.first, actions.first + actions.count), starts
        )

    @cached_property
    def twin(self) -> CompiledEnv | None:
        """A compiled stand-in, for a task given by name whose class Qwell knows exactly."""
        from qwell.envs.compiled.model_twin import ModelTwin
        from qwell.envs.compiled.twins import TWINS

        layout, spec, inner = self.layout, self._spec, self.env.unwrapped
        if not self._by_id or layout.goal or layout.observations.function:
            return None
        if spec and spec.additional_wrappers:
            return None
        kind = f"{type(inner).__module__}.{type(inner).__qualname__}"
        if not kind.startswith(STEP_BY_THEIR_MODEL):
            return TWINS.get(kind) if self._as_registered and not spec.kwargs else None
        if (model := self.model) is None:
            return None
        legal = model.legal() if layout.masked else None
        if hasattr(inner, "action_mask"):  # Taxi's, which is advice and so is not in its model
            legal = np.array([inner.action_mask(state) for state in range(model.states)], bool)
        return ModelTwin.of(model, legal, layout.observations.low, layout.observations.high)

    def compiled(self, twin: bool) -> CompiledEnv | None:
        """What the compiled loop can run. Features in plain Python keep a task out of it."""
        if self.layout.observations.function:
            return None
        return self.jax_env or (self.twin if twin else None)

    @cached_property
    def _spare(self) -> Any:
        """A second copy, unless there can be only one."""
        made = self._make() if self._make and not self.is_vector else self._made
        if getattr(made, "unwrapped", made) is getattr(self._made, "unwrapped", self._made):
            return None
        spare = as_gymnasium(made)
        self._cleanup.callback(spare.close)
        return spare

    @property
    def fixed_copies(self) -> int | None:
        """How many copies there are, where Qwell cannot make more."""
        if self.is_vector:
            return int(self.env.num_envs)
        return None if self.jax_env or self.game or self._spare else 1

    @property
    def is_given(self) -> bool:
        """Whether only this process can run it."""
        return self._make is None or self.fixed_copies is not None

    @cached_property
    def _is_slow(self) -> bool:
        """By the quickest of a few steps, since the first may only be warming up."""
        layout = self.layout
        copy = SerialCopies([self.env], layout, None)
        outcome = np.zeros((1, layout.outcome_width))
        try:
            for step in range(3):
                if step == 0 or ended(outcome)[0]:
                    copy.reset([0])
                legal = int(copy.views[0, layout.width :].argmax()) if layout.masked else 0
                start = time.perf_counter()
                copy.step([legal], outcome, restart=False)
                if time.perf_counter() - start < SLOW_STEP_SECONDS:
                    return False
        except InputError as error:
            raise at_step(step + 1, "a first trial", error) from error
        return True

    def copies(self, count: int, workers: int | None = 0, in_step: bool = False) -> Copies:
        """New copies, or the only ones. With `workers` None, slow ones get a process per core.

        `in_step` promises that none will be asked to sit a step out.
        """
        if self.game and not self.layout.observations.function:
            games = AtariCopies(self.game, [count] if in_step else [1] * count, self._imposed_limit)
            self._cleanup.callback(games.close)
            return games
        if self.is_vector:
            return self.own_copy()
        if self.jax_env and not self.layout.observations.function:
            from qwell.envs.copies.batched import BatchedCopies

            return BatchedCopies(self.jax_env, self.layout, count, self._imposed_limit)
        if self.jax_env:
            envs = [type(self.env)(self.jax_env) for _ in range(count)]
            return SerialCopies(envs, self.layout, self._imposed_limit)
        if self._make is None or self.fixed_copies:
            return self.own_copy()
        copies = self._in_workers(count, workers) or SerialCopies(
            [as_gymnasium(self._make()) for _ in range(count)], self.layout, self._imposed_limit
        )
        self._cleanup.callback(copies.close)
        return copies

    def wave(self, usual: int) -> int:
        """The most copies that are worth playing at once."""
        return usual * (10 if self.jax_env and not self.layout.observations.is_visual else 1)

    def own_copy(self) -> Copies:
        """The one that was made first, for a simulator may be slow to make."""
        if self.is_vector:
            return VectorCopies(self.env, self.layout)
        return SerialCopies([self.env], self.layout, self._imposed_limit, owned=False)

    def _in_workers(self, count: int, workers: int | None) -> Copies | None:
        cores = usable_cores()
        if workers == 0 or (workers is None and (min(cores, count) < 2 or not self._is_slow)):
            return None
        from qwell.envs.copies.workers import WorkerCopies

        assert self._make is not None
        try:
            wanted = workers or cores
            return WorkerCopies(self._make, self.layout, self._imposed_limit, count, wanted)
        except WorkerError:
            if workers:
                raise
            return None  # nobody asked for workers, and this process can run it

    def on_close(self, call: Callable[[], Any]) -> None:
        self._cleanup.callback(call)

    def close(self) -> None:
        self._cleanup.close()

    def __enter__(self) -> "Task":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
