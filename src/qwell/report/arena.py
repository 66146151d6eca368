"""Plays an agent and its rivals on the same episodes, within a budget of steps."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from qwell.agent import Agent
from qwell.envs.layout.rows import Copies, Layout
from qwell.envs.task import Task
from qwell.loops.baselines import constant_choosers
from qwell.loops.collect import RandomChooser, Recorder
from qwell.loops.evaluate import Chooser, FunctionChooser, GreedyChooser, Tick, episode_seeds, play
from qwell.score import Score, joined
from qwell.types import Trajectory

AGENT, RANDOM, RULE = "agent", "random", "your rule"
STREAM = 5  # of episodes, beside the judge's four
PILOT_EPISODES = 2
COPIES = 10
LONGEST_EPISODE = 1000  # where there is no time limit, unless the agent's own end later
FOOTAGE_NUMBERS = 2_000_000


class Footage(Recorder):
    """A recorder that stops before large observations can fill the memory."""

    def __init__(self, layout: Layout) -> None:
        super().__init__(layout)
        self.numbers = 0

    def __call__(self, tick: Tick) -> None:
        if self.numbers < FOOTAGE_NUMBERS:
            self.numbers += tick.outcomes.size
            super().__call__(tick)


class Rule(FunctionChooser):
    """The user's policy, with a task of its own in which it sees what the environment gives."""

    def __init__(self, policy: Callable[[Any], Any], task: Task) -> None:
        super().__init__(policy, task.layout)
        self.layout, self.copies = task.layout, task.copies(1)


class Arena:
    """`copies` and `footage` let it reuse what training has already made and played."""

    def __init__(
        self,
        task: Task,
        agent: Agent,
        copies: Callable[[], Copies] | None = None,
        footage: Footage | None = None,
        seed: int | None = None,
    ) -> None:
        self.task, self.agent, self._footage = task, agent, footage
        self._make_copies = copies or (lambda: task.copies(COPIES))
        self.seed = seed if seed is not None else agent.config.seed if agent.config else 0
        ended = agent.score.lengths[~agent.score.capped] if agent.score else []
        self.cap = task.time_limit or int(max([LONGEST_EPISODE, *ended]))

    @cached_property
    def _copies(self) -> Copies:
        return self._make_copies()

    @cached_property
    def greedy(self) -> GreedyChooser:
        agent = self.agent
        return GreedyChooser(agent.q, agent.parameters, self.task.layout, agent.layout)

    def random(self) -> Chooser:
        return RandomChooser(self.task.layout, np.random.default_rng([self.seed, STREAM]))

    def everyone(self, rule: Rule | None) -> dict[str, Chooser]:
        layout = self.task.layout
        choosers: dict[str, Chooser] = {AGENT: self.greedy, RANDOM: self.random()}
        if rule:
            choosers[RULE] = rule
        return choosers | {f"always {k}": each for k, each in constant_choosers(layout).items()}

    def _play(self, choose: Chooser, seeds: list[int], watch: Footage | None = None) -> Score:
        gamma = self.agent.origin.gamma
        if isinstance(choose, Rule):
            return play(choose.copies, choose.layout, choose, seeds, self.cap, gamma, wave=1)
        return play(self._copies, self.task.layout, choose, seeds, self.cap, gamma, watch=watch)

    def race(self, choosers: Mapping[str, Chooser], budget: int, most: int) -> dict[str, Score]:
        """The first episodes show how many more the budget allows, whatever they returned."""
        seeds = episode_seeds([self.seed, STREAM], most)
        first = {name: self._play(each, seeds[:PILOT_EPISODES]) for name, each in choosers.items()}
        cost = sum(score.lengths.mean() for score in first.values())
        if not (more := seeds[PILOT_EPISODES : int(budget / cost)]):
            return first
        return {name: joined([first[name], self._play(choosers[name], more)]) for name in first}

    def film(self, choose: Chooser, episodes: int) -> Footage:
        footage = Footage(self.task.layout)
        self._play(choose, episode_seeds([self.seed, STREAM], episodes), footage)
        return footage

    @cached_property
    def footage(self) -> Footage:
        """Some of the agent's episodes."""
        if self._footage and self._footage.numbers:
            return self._footage
        return self.film(self.greedy, 5)

    @cached_property
    def steps(self) -> Trajectory:
        return self.footage.steps()
