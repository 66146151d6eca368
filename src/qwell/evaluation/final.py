"""Plays an agent and its baselines on the same episodes, within a budget of steps."""

import dataclasses
import math
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np

from qwell.agent import Agent
from qwell.envs.layout.rows import Layout, VectorEnv
from qwell.envs.task import Task
from qwell.evaluation.baselines import constant_policies
from qwell.evaluation.collect import RandomPolicy, Recorder
from qwell.evaluation.episodes import (
    LONGEST_EPISODE,
    FunctionPolicy,
    GreedyPolicy,
    Policy,
    StepRecord,
    episode_seeds,
    play,
    play_independent,
)
from qwell.loops.judge import FINAL_SCORE, FRESH_EPISODES
from qwell.score import ENOUGH_EVENTS, Score, Standing, Tail, joined, standard_error
from qwell.system import runtime
from qwell.types import Parameters, Trajectory

AGENT, RANDOM, RULE = "agent", "random", "your rule"
COPIES = 20
FIRST_EPISODES = 10  # of a score; they show how many more the budget allows
PILOT_EPISODES = 2  # of a baseline, likewise
LEAST_ALIKE = 5  # fewer episodes that all give one lead may do so by chance
ENOUGH_ALIKE = 20
LONGEST_BASELINE = 1000  # steps, where there is no time limit and the agent's episodes are short
FOOTAGE_NUMBERS = 2_000_000


class BoundedRecorder(Recorder):
    """A recorder that stops before large observations can fill the memory."""

    def __init__(self, layout: Layout) -> None:
        super().__init__(layout)
        self.numbers = 0

    def __call__(self, tick: StepRecord) -> None:
        if self.numbers < FOOTAGE_NUMBERS:
            self.numbers += tick.outcomes.size
            super().__call__(tick)


class Rule(FunctionPolicy):
    """The user's policy, with a task in which it sees what the environment gives."""

    def __init__(self, policy: Callable[[Any], Any], task: Task) -> None:
        super().__init__(policy, task.layout)
        self.layout, self.copies = task.layout, task.single_env()


def lead_over(ours: Score, theirs: Score) -> tuple[float, float, float] | None:
    """The agent's mean lead and its interval, unless the episodes are too few to tell."""
    lead = ours.lead_over(theirs)
    count, deterministic = len(lead.returns), ours.distinct == theirs.distinct == 1
    if count < 2 or (count < LEAST_ALIKE and not np.ptp(lead.returns) and not deterministic):
        return None
    return (lead.mean, *lead.interval)


def _is_decided(ours: Score, theirs: Score) -> bool:
    if (lead := lead_over(ours, theirs)) is None:
        return False
    mean, low, high = lead
    if low == high == 0:
        return len(theirs.returns) >= ENOUGH_ALIKE
    # It is looked at again after each doubling, so stopping early takes a wider margin.
    return abs(mean) > 0.6 * (high - low)


class FinalEvaluation:
    """`copies` lets it reuse those that training has made. `allowance` limits what it plays."""

    def __init__(
        self,
        task: Task,
        agent: Agent,
        copies: Callable[[], VectorEnv] | None = None,
        seed: int | None = None,
        allowance: float = math.inf,
    ) -> None:
        self.task, self.agent, self.allowance = task, agent, allowance
        workers = agent.config.workers if agent.config else None
        self._make_copies = copies or (lambda: task.make_vector_env(task.wave(COPIES), workers))
        self.seed = seed if seed is not None else agent.config.seed if agent.config else 0
        self.is_held_out = self.has_new_values = False
        self.recording = BoundedRecorder(task.layout)
        self.baselines: dict[str, Score] = {}
        self.untried: list[str] = []  # the baselines that the allowance did not reach
        self._caps: dict[str, int] = {}  # of those that need more than the usual one
        self.failures: dict[str, Exception] = {}  # of the baselines that broke the environment

    @property
    def cap(self) -> int:
        """For any policy but the agent. It is far beyond where the agent's own episodes end."""
        longest = self.agent.score.lengths.max() if self.agent.score else 0
        least = min(LONGEST_BASELINE, self.allowance / 50)
        return self.task.time_limit or int(np.clip(4 * longest, least, LONGEST_EPISODE))

    @cached_property
    def _copies(self) -> VectorEnv:
        return self._make_copies()

    @cached_property
    def greedy(self) -> GreedyPolicy:
        agent = self.agent
        return GreedyPolicy(agent.q, agent.parameters, self.task.layout, agent.layout)

    def revalue(self, parameters: Parameters) -> None:
        """Give the agent parameters with the same policy, so that its episodes still stand."""
        self.agent.parameters, self.has_new_values = runtime.placed(parameters, self.agent.q), True
        del self.greedy

    def random(self) -> Policy:
        return RandomPolicy(self.task.layout, np.random.default_rng([self.seed, FINAL_SCORE, 1]))

    def _play(self, choose: Policy, episodes: range, cap: int, watch: Any = None) -> Score:
        """Every policy meets the same episode under the same number."""
        seeds = episode_seeds([self.seed, FINAL_SCORE], episodes.stop)[episodes.start :]
        gamma = self.agent.origin.gamma
        if isinstance(choose, Rule):
            return play(choose.copies, choose.layout, choose, seeds, cap, gamma, wave=1)
        place = (self.task, self._copies)
        return play_independent(*place, choose, seeds, cap, gamma, watch, episodes.start)

    def extend_score(self, episodes: int) -> Score:
        """Give the agent a score of at least so many episodes."""
        agent, cap = self.agent, self.task.time_limit or LONGEST_EPISODE
        parts = [agent.score] if agent.score else []
        if more := range(len(parts[0].returns) if parts else 0, episodes):
            parts.append(self._play(self.greedy, more, cap, self.recording))
        tails = [Tail(*each) for each in agent.origin.tails]
        agent.score = dataclasses.replace(joined(parts), tails=tails)
        return agent.score

    def score(self, budget: float) -> None:
        """On 100 episodes: fewer where they are long, and more where a rare reward matters."""
        self.agent.score, least = None, FIRST_EPISODES
        if self.allowance < math.inf:
            length = self.extend_score(1).lengths[0]
            least = int(np.clip(self.allowance / 3 / length, 1 + (length < self.allowance), least))
            budget = min(budget, self.allowance / 3)
        affordable = int(budget / self.extend_score(least).lengths.mean())
        score = self.extend_score(min(affordable, FRESH_EPISODES))
        doubt = max(2 * standard_error(score.returns), 0.01 * abs(score.mean))
        for tail in score.tails:
            if abs(tail.allowance(len(score.returns))) > doubt:
                self.extend_score(min(affordable, math.ceil(3 * ENOUGH_EVENTS / tail.rate)))

    def compare(self, budget: float, most: float, rule: Rule | None = None) -> None:
        """Play each baseline on the score's first episodes, and then more of the undecided ones.

        `budget` is for the first part, and `most` for the whole, in steps.
        """
        ours, scores, layout = self.agent.score, self.baselines, self.task.layout
        assert ours is not None
        most, total = min(most, self.allowance / 3), len(ours.returns)
        choosers = {RANDOM: self.random()} | ({RULE: rule} if rule else {})
        choosers |= {f"always {k}": each for k, each in constant_policies(layout).items()}
        extend = partial(self._extend_baseline, choosers)

        def spent() -> float:
            return sum(int(each.lengths.sum()) for each in scores.values())

        # Where the allowance is tight, each gets one episode before any gets a second.
        for episodes in (1,) * (self.allowance < math.inf) + (min(PILOT_EPISODES, total),):
            for name in [name for name in choosers if name not in self.failures]:
                if name == RULE or spent() + ours.lengths.mean() <= self.allowance / 3:
                    extend(name, episodes)
        self.untried = [name for name in choosers if name not in scores | self.failures]
        cost = sum(each.lengths.mean() for each in scores.values())
        for name in list(scores):
            extend(name, min(int(min(budget, most) / cost), FRESH_EPISODES, total))
        for name in sorted(scores, key=lambda name: -scores[name].mean):
            while name in scores and not _is_decided(ours, scores[name]):
                played = len(scores[name].returns)
                affordable = int((most - spent()) / scores[name].lengths.mean())
                if (more := min(max(played, LEAST_ALIKE), affordable, total - played)) < 1:
                    break
                extend(name, played + more)

    def _extend_baseline(self, choosers: dict[str, Policy], name: str, episodes: int) -> None:
        parts = [self.baselines[name]] if name in self.baselines else []
        if not (more := range(len(parts[0].returns) if parts else 0, episodes)):
            return
        try:
            score = self._play(choosers[name], more, self._caps.get(name, self.cap))
            longer = int(min(LONGEST_EPISODE, self.allowance / 3 / len(more)))
            if not parts and self._is_cut_short(score) and longer > self.cap:
                self._caps[name], score = longer, self._play(choosers[name], more, longer)
            self.baselines[name] = joined([*parts, score])
        except Exception as error:  # an action that the agent never takes may break the simulator
            if name == RULE:
                raise
            self.baselines.pop(name, None)
            self.failures[name] = error

    def _is_cut_short(self, baseline: Score) -> bool:
        """Whether the cap stopped a policy that was on its way past the agent."""
        assert self.agent.score is not None
        cut, ours = baseline.capped & (baseline.lengths < LONGEST_EPISODE), self.agent.score.mean
        if not cut.any():
            return False
        rate = float(baseline.returns[cut].sum() / baseline.lengths[cut].sum())
        return rate > 0 and rate * LONGEST_EPISODE > ours

    @property
    def is_decided(self) -> bool:
        ours = self.agent.score
        return ours is not None and all(_is_decided(ours, each) for each in self.baselines.values())

    def standings(self) -> list[Standing]:
        """Of the baselines."""
        ours, standings = self.agent.score, []
        assert ours is not None
        for name, score in self.baselines.items():
            is_unknown = self._is_cut_short(score) and score.mean <= ours.mean
            lead = None if is_unknown else lead_over(ours, score)
            standings.append(dataclasses.replace(Standing.of(name, score), lead=lead))
        return standings

    def affordable(self, episodes: int) -> int:
        """How many of so many more may be played for a finding."""
        random = self.baselines.get(RANDOM)
        length = random.lengths.mean() if random else self.cap
        return int(min(self.allowance / 5 / length, episodes))

    def record_random(self, episodes: int) -> Trajectory:
        recording = BoundedRecorder(self.task.layout)
        self._play(self.random(), range(episodes), self.cap, recording)
        return recording.steps()

    @cached_property
    def steps(self) -> Trajectory:
        """Of the episodes that the agent was scored on."""
        return self.recording.steps()
