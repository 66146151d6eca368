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
from qwell.envs import independence, known, sources
from qwell.envs.compiled import CompiledEnv
from qwell.envs.independence import Dependence
from qwell.envs.layout.actions import Actions
from qwell.envs.layout.featured import observations_of
from qwell.envs.layout.observations import MASK_KEY, Observations
from qwell.envs.layout.rows import Layout, VectorEnv, at_step, ended
from qwell.envs.model import Model
from qwell.envs.protocols import as_gymnasium, five_values, is_jax_env, split_reset
from qwell.envs.vector.atari import AtariGame, AtariVector, Screen
from qwell.envs.vector.gymnasium_vector import GymnasiumVectorEnv, has_mask_method
from qwell.envs.vector.serial import SerialVectorEnv, find_mask, mask_method
from qwell.errors import InputError
from qwell.system.machine import usable_cores
from qwell.system.processes import WorkerError
from qwell.types import Array, Parameters

# Beyond this, a step outweighs the round trip to a worker process many times over.
SLOW_STEP_SECONDS = 2e-4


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
        self.imposed_limit = max_episode_steps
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
            self._cleanup.callback(lambda: self.env.close())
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
        masked = self._gives_masks(self.env, observations, actions)
        self.layout = Layout(observations, actions, masked, goal)
        self._spec: Any = getattr(self.env, "spec", None)
        own = self.jax_env.inner if self.jax_env else self.game
        limit = own.time_limit if own else getattr(self._spec, "max_episode_steps", None)
        if self.is_vector and self._spec:  # `make_vec` records a limit among the arguments
            limit = self._spec.kwargs.get("max_episode_steps", limit)
        self.time_limit: int | None = max_episode_steps or limit

    @property
    def description(self) -> str:
        settings = dict(self.env_args or {})
        settings |= {"max_episode_steps": self.imposed_limit} if self.imposed_limit else {}
        listed = ", ".join(f"{name}={value!r:.60}" for name, value in settings.items())
        return f"{self.name} with {listed}" if listed else self.name

    def _adapt(self, made: Any, action_bins: int | None) -> Any:
        if not is_jax_env(made[0] if isinstance(made, tuple) and made else made):
            return as_gymnasium(made)
        from qwell.envs.compiled.jax_envs import PythonView, adapt

        self.jax_env = adapt(made, action_bins)
        return PythonView(self.jax_env)

    def _gives_masks(self, env: Any, observations: Observations, actions: Actions) -> bool:
        if self.jax_env:
            return self.jax_env.is_masked()
        if observations.has_mask:
            return True
        if self.is_vector:
            return MASK_KEY in env.reset(seed=0)[1] or has_mask_method(env)
        _, info = split_reset(env.reset(seed=0), observations.space)
        if find_mask(None, info, mask_method(env), False) is not None:
            return True
        # Some environments give a mask after a step, and none at the start.
        return MASK_KEY in (five_values(env.step(actions.element(0)))[4] or ())

    @property
    def threshold(self) -> float | None:
        """The registered score, which means nothing once the task has been changed."""
        is_unchanged = known.is_as_registered(self._spec, self.time_limit)
        return self._spec.reward_threshold if is_unchanged else None

    @cached_property
    def model(self) -> Model | None:
        """None also for a `P` that is faulty, or is something else altogether."""
        with contextlib.suppress(InputError):
            return known.listed_model(self.env, self.layout)
        return None

    @cached_property
    def twin(self) -> CompiledEnv | None:
        """A compiled stand-in, for a task given by name whose class Qwell knows exactly."""
        from qwell.envs.compiled.model_twin import ModelTwin

        layout, seen = self.layout, self.layout.observations
        is_wrapped = self._spec and self._spec.additional_wrappers
        if not self._by_id or is_wrapped or layout.goal or seen.function:
            return None
        if not known.steps_by_its_model(self.env):
            return known.written_twin(self.env, self.time_limit)
        if self.model is None:
            return None
        return ModelTwin.of(self.model, self.legal_actions, seen.low, seen.high)

    @cached_property
    def legal_actions(self) -> Array | None:
        """Every state's mask, for a masked task whose class Qwell knows exactly."""
        if self.layout.masked and known.steps_by_its_model(self.env) and self.model:
            return known.legal_actions(self.env, self.model)
        return None

    @property
    def known_masks(self) -> Parameters:
        """What an agent carries so that it can act without being given a mask."""
        if self.layout.observations.function:  # whose features do not tell the state
            return {}
        return {} if self.legal_actions is None else {"legal": self.legal_actions}

    def compiled(self, twin: bool) -> CompiledEnv | None:
        """What the compiled loop can run. Features in plain Python keep a task out of it."""
        if self.layout.observations.function:
            return None
        return self.jax_env or (self.twin if twin else None)

    @property
    def _is_known(self) -> bool:
        """Whether any number of copies are known to get along."""
        by_class = self._by_id and known.class_name(self.env).startswith(known.INDEPENDENT_COPIES)
        return bool(by_class or self.jax_env or self.game)

    @cached_property
    def dependence(self) -> Dependence | None:
        """Why copies cannot simply be played side by side, if a short trial shows a reason."""
        if self.is_vector and self.env.num_envs > 1:
            if self._members:
                one, other = (self._serial(env) for env in self._members[:2])
                return independence.between_instances(one, lambda: other, self.layout, self._steps)
            return independence.within_vector(self.first_env(), self.layout, self._steps)
        if self._is_known or self.is_vector or self._is_one:
            return None
        with contextlib.ExitStack() as second:
            make = partial(self._second_copy, second)
            found = independence.between_instances(self.first_env(), make, self.layout, self._steps)
        if found is not Dependence.SINGLE:
            self.reopen()  # the second may have taken the simulator over, or shut it
        return None if self._is_one else found

    def reopen(self) -> None:
        """Make the first instance anew, so that it keeps nothing of what was played on it.

        Where there may be only one instance in all (`can_reopen` is false), this does nothing.
        """
        if self.can_reopen and self._make:
            with contextlib.suppress(Exception):  # another copy may have shut what it would close
                self.env.close()
            self._made = self._make()
            self.env = as_gymnasium(self._made)
            self._gives_masks(self.env, self.layout.observations, self.layout.actions)

    @property
    def can_reopen(self) -> bool:
        is_single = vars(self).get("dependence") is Dependence.SINGLE
        return not (self._is_one or is_single or self.is_vector or self.jax_env or self.game)

    def is_disturbed_by(self, other: Callable[[], Any]) -> bool:
        """Call `other`, and say whether this task's episodes have changed since."""
        if self._is_known:
            other()
            return False
        return independence.is_changed_by(self.first_env(), other, self.layout, self._steps)

    @property
    def _members(self) -> list[Any]:
        """A vector environment's own copies, if they are in this process and no wrapper matters."""
        env = self.env
        while isinstance(env, gymnasium.wrappers.vector.RecordEpisodeStatistics):
            env = env.env
        return list(env.envs) if type(env) is gymnasium.vector.SyncVectorEnv else []

    def _serial(self, env: Any) -> VectorEnv:
        return SerialVectorEnv([env], self.layout, self.imposed_limit, owned=False)

    def _second_copy(self, cleanup: contextlib.ExitStack) -> VectorEnv:
        """With the same past as the first."""
        assert self._make is not None
        made = self._make()
        if getattr(made, "unwrapped", made) is getattr(self._made, "unwrapped", self._made):
            self._make = None
            raise InputError("The factory gives the same instance every time.")
        env = as_gymnasium(made)
        cleanup.callback(env.close)
        self._gives_masks(env, self.layout.observations, self.layout.actions)
        return self._serial(env)

    @property
    def _is_one(self) -> bool:
        return self._make is None or self._envs == 1

    def keep_to_one(self) -> None:
        """Make no more instances: training and evaluation take turns with the first."""
        self._envs = 1

    @property
    def fixed_num_envs(self) -> int | None:
        """How many copies there are, where Qwell cannot make more, or should not unasked."""
        if self.is_vector:
            return int(self.env.num_envs)
        if self.jax_env or self.game:
            return None
        return 1 if (self.dependence and not self._envs) or self._is_one else None

    @property
    def is_given(self) -> bool:
        """Whether only this process can run it."""
        return self.is_vector or self.dependence is Dependence.SINGLE or self._make is None

    @property
    def is_exclusive(self) -> bool:
        """Whether runs must take turns, since the user allows one instance in all."""
        return self._envs == 1 and not self._is_known

    @cached_property
    def envs_may_repeat(self) -> bool | None:
        """True if they are known to repeat each other, and None until whole episodes show it."""
        return False if self._is_known else self.dependence is Dependence.REPEAT or None

    def allowance(self, budget: int | None) -> float:
        """The steps that may be played beside a run's own. A small budget suggests dear ones."""
        is_cheap = self.jax_env or (not self.is_vector and self.twin)
        return math.inf if is_cheap or not budget else budget

    @cached_property
    def _is_slow(self) -> bool:
        """By the quickest of a few steps, since the first may only be warming up."""
        layout = self.layout
        copy = SerialVectorEnv([self.env], layout, None)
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

    def make_vector_env(
        self, count: int, workers: int | None = 0, in_step: bool = False
    ) -> VectorEnv:
        """New copies, or the only ones. With `workers` None, slow ones get a process per core.

        `in_step` asks for training's, of which none is ever asked to sit a step out.
        """
        if self.game and not self.layout.observations.function:
            games = AtariVector(self.game, [count] if in_step else [1] * count, self.imposed_limit)
            self._cleanup.callback(games.close)
            return games
        if self.is_vector:
            alone = not in_step and self._members and self.dependence
            return self._serial(self._members[0]) if alone else self.first_env()
        if self.jax_env and not self.layout.observations.function:
            from qwell.envs.vector.batched import JaxVectorEnv

            return JaxVectorEnv(self.jax_env, self.layout, count, self.imposed_limit)
        if self.jax_env:
            envs = [type(self.env)(self.jax_env) for _ in range(count)]
            return SerialVectorEnv(envs, self.layout, self.imposed_limit)
        if in_step and count == 1 and not workers:
            return self.first_env()
        # Only training that was asked for several gets them, since no score rests on it.
        keeps_to_one = self.fixed_num_envs or self.dependence
        if self._make is None or (keeps_to_one and not in_step):
            return self.first_env()
        if self.dependence in (Dependence.DISTURB, Dependence.SINGLE):
            if workers is not None and workers < count:
                raise InputError(
                    f"{self.dependence}, so each needs a process of its own. Leave workers unset, "
                    "or set envs=1."
                )
            workers = count
        copies = self._in_workers(count, workers) or SerialVectorEnv(
            [as_gymnasium(self._make()) for _ in range(count)], self.layout, self.imposed_limit
        )
        self._cleanup.callback(copies.close)
        return copies

    def wave(self, usual: int) -> int:
        """The most copies that are worth playing at once."""
        return usual * (10 if self.jax_env and not self.layout.observations.is_visual else 1)

    def single_env(self) -> VectorEnv:
        """For playing one episode at a time, while nothing else is played."""
        return self.make_vector_env(1) if self.game or self.jax_env else self.first_env()

    def first_env(self) -> VectorEnv:
        """The one that was made first, for a simulator may be slow to make."""
        if self.is_vector:
            return GymnasiumVectorEnv(self.env, self.layout)
        return self._serial(self.env)

    def _in_workers(self, count: int, workers: int | None) -> VectorEnv | None:
        cores = usable_cores()
        if workers == 0 or (workers is None and (min(cores, count) < 2 or not self._is_slow)):
            return None
        from qwell.envs.vector.workers import WorkerVectorEnv

        assert self._make is not None
        try:
            wanted = workers or cores
            return WorkerVectorEnv(self._make, self.layout, self.imposed_limit, count, wanted)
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
