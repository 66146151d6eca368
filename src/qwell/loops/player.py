"""Plays rounds on Python environments, with one compiled call a tick."""

from collections.abc import Generator
from typing import Any, NamedTuple, TypeAlias

import jax.numpy as jnp
import numpy as np

from qwell.envs.layout import rows
from qwell.envs.layout.rows import IDLE, REWARD, TERMINATED, TRUNCATED, Layout, VectorEnv
from qwell.errors import InputError
from qwell.loops.chunk import choose, known_mask
from qwell.models import mind as minds
from qwell.system import programs, runtime
from qwell.types import Array, Cue, Dice, Parameters, Trajectory

# After its view, a copy is told its dice, and then the last step's reward and whether that ended.
TOLD = len(Dice._fields) + 2

# Each tick's actions, and the rows that the caller must fill by taking them.
Ticks: TypeAlias = Generator[tuple[list[int], Array], None, Any]


class Round(NamedTuple):
    """Packed, since each array that crosses from Python costs microseconds. All [time, copy, …]."""

    seen: Array
    chosen: Array  # the action, whether it was greedy, and any cue
    outcomes: Array
    mind: Array | None  # [1, copy, …]: before the first tick

    def steps(self, width: int, idles: bool) -> Trajectory:
        seen, chosen, outcomes, mind = self
        observation, mask = rows.split_view(seen[..., :-TOLD], width)
        next_observation, next_mask = rows.split_view(outcomes[..., :REWARD], width)
        return Trajectory(
            observation=observation,
            mask=mask,
            action=chosen[..., 0].astype(np.int32),
            on_policy=chosen[..., 1] > 0,
            reward=outcomes[..., REWARD],
            terminated=outcomes[..., TERMINATED],
            truncated=outcomes[..., TRUNCATED] > 0,
            next_observation=next_observation,
            next_mask=known_mask(next_mask, mask),
            idle=outcomes[..., IDLE] > 0 if idles else None,
            cue=None if mind is None else Cue(*jnp.moveaxis(chosen[..., 2:], -1, 0)),
            carry=None if mind is None else minds.carry_of(mind[0]),
        )


def _act(
    q: Any, width: int, parameters: Parameters, noise: Array | None, seen: Array, mind: Array | None
) -> Any:
    observation, mask = rows.split_view(seen[:, :-TOLD], width)
    explore, pick, reward, ended = (seen[:, column] for column in range(-TOLD, 0))
    mind = None if mind is None else minds.after_outcome(mind, reward, ended > 0)
    *chosen, cue, mind = choose(q, parameters, observation, mask, Dice(explore, pick), noise, mind)
    return jnp.stack([*chosen, *(cue or ())], -1, dtype=jnp.float32), mind


class Player:
    def __init__(self, q: Any, copies: VectorEnv, layout: Layout, cued: bool) -> None:
        self.copies, self._layout, self._q = copies, layout, q
        self._act = programs.shared(_act, q, layout.width)
        self._mind = minds.blank(q, len(copies.views)) if cued else None
        self._last = np.ones((len(copies.views), 2), np.float32)

    def start(self, seeds: list[int]) -> None:
        self._last[:] = 1
        try:
            self.copies.reset(seeds)
        except InputError as error:
            raise rows.at_step(0, "training", error) from error

    def ticks(self, parameters: Parameters, dice: Array, noise: Array | None, steps: int) -> Ticks:
        """One round, for dice of [time, copy, 2], after `steps` in all. It returns a `Round`."""
        layout, copies, act, mind = self._layout, self.copies, self._act, self._mind
        shape, noise = dice.shape[:2], noise if noise is None else runtime.placed(noise, self._q)
        seen = np.zeros((*shape, layout.view_width + TOLD), np.float32)
        views, seen[..., -TOLD:-2] = seen[..., :-TOLD], dice
        chosen = np.empty((*shape, 2 + (mind is not None) * minds.CUE), np.float32)
        outcomes = np.empty((*shape, layout.outcome_width), layout.row_type)
        first = None if mind is None else np.asarray(mind)[None]
        for tick in range(len(dice)):
            views[tick] = copies.views
            if mind is not None:
                seen[tick, :, -2:] = self._last
            choice, mind = act(parameters, noise, seen[tick], mind)
            chosen[tick] = np.asarray(choice)
            yield chosen[tick, :, 0].astype(int).tolist(), outcomes[tick]
            if mind is not None:
                self._last[:, 0], self._last[:, 1] = (
                    outcomes[tick, :, REWARD],
                    rows.ended(outcomes[tick]),
                )
        self._mind = mind
        self._require_sound(seen, outcomes, steps)
        return Round(seen, chosen, outcomes, first)

    def drive(self, ticks: Ticks, steps: int) -> Any:
        """Take the actions that `ticks` asks for, and give what it returns."""
        step = self.copies.step
        while True:
            try:
                actions, outcomes = next(ticks)
            except StopIteration as end:
                return end.value
            try:
                step(actions, outcomes)
            except InputError as error:
                raise rows.at_step(steps + 1, "training", error) from error
            steps += len(actions)

    def _require_sound(self, seen: Array, outcomes: Array, steps: int) -> None:
        layout, count = self._layout, outcomes[..., 0].size
        problems = [
            layout.problem(outcomes.reshape(count, -1), outcomes[..., REWARD].ravel()),
            layout.problem(seen.reshape(count, -1), None),
        ]
        if problem := problems[0] or problems[1]:
            raise rows.at_step(steps + problem[0] + 1, "training", problem[1])
