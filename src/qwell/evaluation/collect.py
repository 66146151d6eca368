"""Whole episodes gathered as a data set: a `Trajectory` with one axis, episode after episode."""

import math
from functools import lru_cache

import jax
import numpy as np

from qwell.envs.layout import rows
from qwell.envs.layout.rows import Layout, VectorEnv
from qwell.envs.task import Task
from qwell.errors import InputError
from qwell.evaluation.episode_policies import RandomPolicy
from qwell.evaluation.episodes import StepRecord, episode_seeds, play
from qwell.q_functions.placement import UNBOUNDED
from qwell.types import Trajectory

SAMPLE_ENVS = 16
LEAST_SAMPLE_STEPS, SAMPLE_STEPS = 400, 3000
SAMPLE_SHARE = 1 / 4  # of a step budget
LONGEST_RANDOM_EPISODE = 1000
REWARD_TRIALS = (100, 400, 1500)  # steps; most tasks pay within the first


class Recorder:
    """Give it as `watch` to `episodes.play`."""

    def __init__(self, layout: Layout) -> None:
        self._layout, self._records = layout, list[StepRecord]()

    def __call__(self, step: StepRecord) -> None:
        self._records.append(step)

    def records(self) -> StepRecord:
        """All of them as one, in order of episode."""
        joined = StepRecord(*map(np.concatenate, zip(*self._records, strict=True)))
        order = np.argsort(joined.episodes, kind="stable")
        return StepRecord(*(column[order] for column in joined))

    def steps(self) -> Trajectory:
        episodes, views, actions, _, outcomes = self.records()
        observation, mask = rows.split_view(views, self._layout.width)
        steps = rows.transitions(observation, mask, actions, outcomes)
        return steps._replace(
            is_last=steps.is_last | np.append(episodes[1:] != episodes[:-1], True)
        )


def random_play(task: Task, envs: VectorEnv, steps: int, seed: int) -> Trajectory:
    """So many steps of it, the last episode cut short if need be."""
    layout = task.layout
    policy = RandomPolicy(layout, np.random.default_rng(seed))
    cap = min(task.time_limit or LONGEST_RANDOM_EPISODE, steps)
    parts: list[Trajectory] = []
    taken, episodes = 0, 1
    while taken < steps:
        recorder = Recorder(layout)
        seeds = episode_seeds([seed, taken], episodes)
        lengths = play(envs, layout, policy, seeds, cap, 1.0, watch=recorder).lengths
        parts.append(recorder.steps())
        taken += lengths.sum()
        episodes = min(int((steps - taken) / lengths.mean()) + 1, 20 * episodes)
    data = jax.tree.map(lambda *columns: np.concatenate(columns)[:steps], *parts)
    data.is_last[-1] = True
    return data


@lru_cache(maxsize=1)
def rewards_random_play(task: Task) -> bool:
    """Whether it soon gets any reward or penalty. The seed is fixed, so that all runs agree."""
    env = task.single_env()
    trials = (random_play(task, env, steps, seed=0) for steps in REWARD_TRIALS)
    return any(trial.reward.any() for trial in trials)


def _has_unbounded_cells(task: Task) -> bool:
    seen = task.layout.observations
    return bool((seen.whole & (seen.high - seen.low >= UNBOUNDED)).any())


def recorded_sample(
    task: Task, seed: int, steps: int | None, episodes: int | None, *, sets_shapes: bool
) -> Trajectory:
    """Where steps are costly: the run's first ones, which a resumed run need not take again."""
    experience, layout = task.adapter.experience, task.layout
    assert experience is not None
    wanted = LEAST_SAMPLE_STEPS
    if not (sets_shapes or _has_unbounded_cells(task)):
        wanted = min(wanted, math.ceil(SAMPLE_SHARE * steps)) if steps else wanted
    elif episodes or (steps and steps <= wanted):
        raise InputError(
            f"The size of this table comes from the first {wanted} steps. Give more steps than "
            "that in place of this budget, or give the observations bounds and bins."
        )
    policy, envs = RandomPolicy(layout, np.random.default_rng(seed)), task.single_env()
    while experience.count < wanted:
        ended = np.count_nonzero(rows.ended(experience.steps().by_episode().outcomes))
        if episodes and ended >= SAMPLE_SHARE * episodes:
            break
        seeds = episode_seeds([seed, experience.count], 1)
        play(envs, layout, policy, seeds, wanted - experience.count, 1.0, batch_size=1)
    return experience.steps().select(np.s_[:wanted]).as_episodes(layout.width)


def sample_of(task: Task, seed: int, *, sets_shapes: bool = False) -> Trajectory:
    """Enough random play to judge ranges and episode lengths by, and less under a small budget.

    A sample that decides the shapes of the weights ignores the budget, which a resumed run may
    change. It does so wherever whole numbers have no bounds, since each value gets a cell.
    """
    sets_shapes |= _has_unbounded_cells(task)
    allowance = task.allowance(None if sets_shapes else task.adapter.step_budget)
    steps = int(np.clip(SAMPLE_SHARE * allowance, LEAST_SAMPLE_STEPS, SAMPLE_STEPS))
    task.layout.require_room(steps, "A sample", "picture_size")
    return random_play(task, task.make_vector_env(SAMPLE_ENVS), steps, seed)
