"""Whole episodes gathered as a data set: a `Trajectory` with one axis, episode after episode."""

import jax
import numpy as np

from qwell.envs.layout import rows
from qwell.envs.layout.rows import REWARD, TERMINATED, TRUNCATED, Layout, VectorEnv
from qwell.envs.task import Task
from qwell.evaluation.episodes import StepRecord, episode_seeds, play
from qwell.loops.chunk import known_mask
from qwell.maths import exploration, policies
from qwell.types import Array, Trajectory

COPIES = 20
SAMPLE_STEPS = 3000
LONGEST_RANDOM_EPISODE = 1000


class Recorder:
    """Give it as `watch` to `evaluate.play`."""

    def __init__(self, layout: Layout) -> None:
        self._layout, self._ticks = layout, list[StepRecord]()

    def __call__(self, tick: StepRecord) -> None:
        self._ticks.append(tick)

    def ticks(self) -> StepRecord:
        """All of them as one, in order of episode."""
        joined = StepRecord(*map(np.concatenate, zip(*self._ticks, strict=True)))
        order = np.argsort(joined.episodes, kind="stable")
        return StepRecord(*(column[order] for column in joined))

    def steps(self) -> Trajectory:
        episodes, views, actions, _, outcomes = self.ticks()
        observation, mask = rows.split_view(views, self._layout.width)
        following, next_mask = rows.split_view(outcomes[:, :REWARD], self._layout.width)
        last = np.append(episodes[1:] != episodes[:-1], True)
        return Trajectory(
            observation=observation,
            mask=mask,
            action=actions.astype(np.int32),
            on_policy=np.zeros(len(actions), bool),
            reward=outcomes[:, REWARD],
            terminated=outcomes[:, TERMINATED],
            truncated=(outcomes[:, TRUNCATED] > 0) | (last & (outcomes[:, TERMINATED] < 1)),
            next_observation=following,
            next_mask=known_mask(next_mask, mask),
        )


class RandomPolicy:
    def __init__(self, layout: Layout, rng: np.random.Generator, hold: bool = False) -> None:
        self._layout, self._rng, self._hold = layout, rng, hold

    def __call__(self, views: Array, tick: int, rewards: Array) -> tuple[Array, Array]:
        layout, row = self._layout, tick % exploration.LONGEST_HOLD
        if row == 0:
            epsilon = np.ones(exploration.LONGEST_HOLD)
            holds = exploration.Holds() if self._hold else None
            self._dice = exploration.roll(self._rng, epsilon, len(views), holds)
        mask = views[:, layout.width :] > 0
        if not layout.masked:
            mask = np.ones((len(views), layout.actions.count), bool)
        return policies.any_of(mask, self._dice.pick[row]), np.full(len(views), np.nan)


def vector_env_for(task: Task, steps: int, workers: int | None = 0) -> VectorEnv:
    return task.make_vector_env(min(task.wave(COPIES), steps // 200 + 1), workers)


def random_play(
    task: Task, copies: VectorEnv, steps: int, seed: int, hold: bool = False
) -> Trajectory:
    """So many steps of it, the last episode cut short if need be."""
    layout = task.layout
    choose = RandomPolicy(layout, np.random.default_rng(seed), hold)
    cap = min(task.time_limit or LONGEST_RANDOM_EPISODE, steps)
    parts: list[Trajectory] = []
    taken, episodes = 0, 1
    while taken < steps:
        recorder = Recorder(layout)
        seeds = episode_seeds([seed, taken], episodes)
        lengths = play(copies, layout, choose, seeds, cap, 1.0, watch=recorder).lengths
        parts.append(recorder.steps())
        taken += lengths.sum()
        episodes = min(int((steps - taken) / lengths.mean()) + 1, 20 * episodes)
    data = jax.tree.map(lambda *columns: np.concatenate(columns)[:steps], *parts)
    data.truncated[-1] |= data.terminated[-1] < 1
    return data


def sample_of(task: Task, seed: int) -> Trajectory:
    """Enough random play to judge ranges and episode lengths by."""
    return random_play(task, vector_env_for(task, SAMPLE_STEPS), SAMPLE_STEPS, seed)
