"""Plays an agent with noise of every strength, to see more of a task than the agent does."""

import math
from typing import NamedTuple

import numpy as np

from qwell.agent import Agent
from qwell.envs.layout.rows import Layout, VectorEnv
from qwell.envs.task import Task
from qwell.evaluation.collect import Recorder
from qwell.evaluation.episode_policies import GreedyPolicy, constant_policy
from qwell.evaluation.episodes import Stream, episode_seeds, play
from qwell.maths import epsilon_greedy
from qwell.score import Score, joined
from qwell.types import Array, Trajectory

EPSILONS = (1.0, 0.3, 0.1, 0.03, 0.003)  # each the chance of beginning a held random action
LONGEST_PROBED = 1500  # steps of an episode
MOST_NUMBERS = 8_000_000  # observed in all


class Probe(NamedTuple):
    steps: Trajectory  # episode after episode
    score: Score


class _NoisyPolicy:
    def __init__(self, greedy: GreedyPolicy, layout: Layout, rng: np.random.Generator) -> None:
        self._greedy, self._layout, self._rng = greedy, layout, rng

    def __call__(self, views: Array, time: int, rewards: Array) -> tuple[Array, Array]:
        count, row = len(views), time % epsilon_greedy.LONGEST_HOLD
        if time == 0:
            self._epsilon = self._rng.choice(EPSILONS, count)
            self._holds = epsilon_greedy.Holds()
        if row == 0:  # drawn in bulk
            epsilon = np.tile(self._epsilon, (epsilon_greedy.LONGEST_HOLD, 1))
            self._noise = epsilon_greedy.draw_noise(self._rng, epsilon, count, self._holds)
        values = self._greedy.values(views, time, rewards)
        legal = views[:, self._layout.width :] > 0 if self._layout.masked else values == values
        parts = self._layout.actions.parts
        random, best = parts.any_of(legal, self._noise.uniform[row]), parts.best(values)
        return np.where(self._noise.explore[row], random.T, best.T).T, values.max(-1)


def probe(
    task: Task, envs: VectorEnv, agent: Agent, steps: float, seed: int, longest: int = 0
) -> Probe:
    """Episodes of about so many steps in all. `longest` is the longest that is known to end."""
    layout = task.layout
    steps = min(steps, MOST_NUMBERS / layout.width)
    greedy = GreedyPolicy(agent.q, agent.parameters, layout, agent.layout)
    policy = _NoisyPolicy(greedy, layout, np.random.default_rng([seed, Stream.PROBING]))
    cap = min(task.time_limit or LONGEST_PROBED, LONGEST_PROBED, math.ceil(steps))
    count = min(len(envs.views), math.ceil(steps / min(longest or cap, cap)))
    recorder, scores, played, taken = Recorder(layout), [], 0, 0
    while taken < steps:
        seeds = episode_seeds([seed, Stream.PROBING, played], count)
        scores.append(
            play(envs, layout, policy, seeds, cap, agent.origin.gamma, None, recorder, played)
        )
        played += count
        taken += scores[-1].lengths.sum()
    return Probe(recorder.steps(), joined(scores))


def lead_over_constant(
    task: Task, envs: VectorEnv, agent: Agent, seeds: list[int], cap: int
) -> Array:
    """For each episode, how much more the agent earns than its commonest action alone would."""
    layout, gamma = task.layout, agent.origin.gamma
    greedy, recorder = (
        GreedyPolicy(agent.q, agent.parameters, layout, agent.layout),
        Recorder(layout),
    )
    ours = play(envs, layout, greedy, seeds, cap, gamma, None, recorder)
    parts = layout.actions.parts
    constant = constant_policy(layout, parts.best(parts.one_hot(recorder.steps().action).sum(0)))
    return ours.returns - play(envs, layout, constant, seeds, cap, gamma).returns
