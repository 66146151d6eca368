"""The loop for Python environments: a round is played, and one compiled call learns from it."""

import contextlib
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from qwell.envs.layout import rows
from qwell.envs.layout.rows import IDLE, REWARD, Layout, VectorEnv
from qwell.learners import Learner
from qwell.loops.chunk import Chunk, Pulse
from qwell.loops.player import Player, Round, Ticks
from qwell.system import programs
from qwell.types import Array, Plan


def _learn(learner: Learner, width: int, idles: bool, state: Any, played: Round, plan: Plan) -> Any:
    state, stats = learner.learn(state, played.steps(width, idles), plan)
    return state, jnp.stack(stats)


class Digestion:
    """A chunk's rounds on their way through the learner.

    With `overlap`, a thread learns from one round while the next is played. That round is then
    played with older parameters, but always the same ones, so a seed still repeats its run.
    """

    def __init__(
        self, learner: Learner, layout: Layout, idles: bool, state: Any, plan: Plan, overlap: bool
    ) -> None:
        self._learn = programs.shared(_learn, learner, layout.width, idles, donate=0)
        self._idles = idles
        self._columns, self._structure = jax.tree.flatten(plan._replace(dice=None))  # type: ignore[arg-type]
        self.state, self.parameters = state, state.parameters
        self._endings, self._stats = list[Array](), list[Array]()
        self._thread = ThreadPoolExecutor(1) if overlap else None
        self._pending: Future[None] | None = None

    def take(self, played: Round) -> None:
        index, outcomes = len(self._endings), played.outcomes
        self._endings.append(outcomes[..., REWARD:].astype(float))
        plan = jax.tree.unflatten(self._structure, [column[index, ...] for column in self._columns])
        played = played._replace(outcomes=outcomes.astype(np.float32, copy=False))
        if self._thread is None:
            self._digest(played, plan)
            self.parameters = self.state.parameters
            return
        self.wait()
        self.parameters = jax.device_put(self.state.parameters, may_alias=False)
        self._pending = self._thread.submit(self._digest, played, plan)

    def _digest(self, played: Round, plan: Plan) -> None:
        self.state, stats = self._learn(self.state, played, plan)
        self._stats.append(np.asarray(stats))

    def wait(self) -> None:
        if self._pending:
            self._pending.result()

    def chunk(self) -> tuple[Any, Chunk]:
        self.wait()
        endings = np.concatenate(self._endings)
        idle = endings[..., IDLE] > 0 if self._idles else None
        return self.state, Chunk(
            endings[..., REWARD], rows.ended(endings), idle, np.array(self._stats)
        )

    def close(self) -> None:
        if self._thread:
            self._thread.shutdown()


class HostLoop:
    world = None

    def __init__(
        self,
        learner: Learner,
        copies: VectorEnv,
        layout: Layout,
        idles: bool,
        overlap: bool = False,
    ) -> None:
        self.copies, self._learning, self._overlap = copies, (learner, layout, idles), overlap
        self._player = Player(learner.q, copies, layout, learner.cued)

    def start(self, rng: np.random.Generator) -> None:
        self._player.start(rng.integers(2**30, size=len(self.copies.views)).tolist())

    def advance(
        self, state: Any, plan: Plan, steps: int, rng: np.random.Generator, pulse: Pulse
    ) -> tuple[Any, Chunk]:
        return self._player.drive(self.ticks(state, plan, steps, pulse), steps)

    def ticks(self, state: Any, plan: Plan, steps: int, pulse: Pulse) -> Ticks:
        """A chunk, for a caller that takes the actions itself. It returns as `advance` does."""
        noise = plan.draws.get("acting")
        with contextlib.closing(
            Digestion(*self._learning, state, plan, self._overlap)
        ) as digestion:
            for index, dice in enumerate(np.stack(plan.dice, -1)):
                acting = (digestion.parameters, dice, None if noise is None else noise[index])
                digestion.take((yield from self._player.ticks(*acting, steps)))
                steps += dice[..., 0].size
                if pulse(steps):
                    break
            return digestion.chunk()
