"""Plays an agent and its baselines on the same episodes, within a budget of steps."""

import dataclasses
import math
from collections.abc import Callable
from functools import cached_property

import numpy as np

from qwell.agent import Agent
from qwell.envs.layout.rows import VectorEnv
from qwell.envs.task import Task
from qwell.evaluation.collect import Recorder
from qwell.evaluation.episode_policies import (
    FunctionPolicy,
    GreedyPolicy,
    Policy,
    RandomPolicy,
    constant_policies,
)
from qwell.evaluation.episodes import (
    LONGEST_EPISODE,
    StepRecord,
    Stream,
    episode_seeds,
    play,
    play_independent,
    seated,
)
from qwell.evaluation.significance import FRESH_EPISODES
from qwell.score import ENOUGH_EVENTS, Lead, Score, ScoreSummary, Tail, joined, standard_error
from qwell.system import runtime
from qwell.types import Parameters, Trajectory

AGENT, RANDOM, RULE = "agent", "random", "your rule"
EARLY = "early training"
NUM_ENVS = 20
SCORE_STEPS = (10_000, 50_000)  # a tenth as many as training took, within these bounds
FIRST_EPISODES = 10  # of a score; their lengths show how many more the budget allows
PILOT_EPISODES = 2  # the same for a baseline
LEAST_EQUAL_LEADS = 5  # fewer episodes may all give the same lead by chance
ENOUGH_TIES = 20  # to stop playing a baseline that has tied with the agent in every episode
BASELINE_CAP = 1000  # steps, where there is no time limit and the agent's episodes are short
MOST_RECORDED_NUMBERS = 2_000_000


class BoundedRecorder(Recorder):
    """A recorder that stops before large observations can fill the memory."""

    numbers = 0

    def __call__(self, record: StepRecord) -> None:
        if self.numbers < MOST_RECORDED_NUMBERS:
            self.numbers += record.outcomes.size
            super().__call__(record)


class Rule(FunctionPolicy):
    """The user's policy. It has a task of its own, which gives it unprocessed observations."""

    def __init__(self, policy: Callable[..., object], task: Task) -> None:
        super().__init__(policy, task.layout)
        self.layout = task.layout
        self.env = task.single_env()


def lead_over(ours: Score, theirs: Score) -> Lead | None:
    """The agent's mean lead and its interval, unless the episodes are too few to tell."""
    lead = ours.lead_over(theirs)
    count = len(lead.returns)
    deterministic = ours.distinct == theirs.distinct == 1
    if count < 2 or (count < LEAST_EQUAL_LEADS and not np.ptp(lead.returns) and not deterministic):
        return None
    return Lead(lead.mean, *lead.interval)


def _is_decided(ours: Score, theirs: Score) -> bool:
    lead = lead_over(ours, theirs)
    if lead is None:
        return False
    if lead.low == lead.high == 0:
        return len(theirs.returns) >= ENOUGH_TIES
    # The test is repeated after each doubling of the episodes, so it needs a wider margin.
    return abs(lead.mean) > 0.6 * (lead.high - lead.low)


class FinalEvaluation:
    """Scores an agent, plays the baselines, and keeps the agent's steps for the diagnosis.

    `make_envs` lets it reuse the envs that training evaluated on. `allowance` is the number of
    steps that it may play in all, of which the score and the baselines get a third each.
    """

    def __init__(
        self,
        task: Task,
        agent: Agent,
        make_envs: Callable[[], VectorEnv] | None = None,
        *,
        seed: int | None = None,
        allowance: float = math.inf,
        is_held_out: bool = False,
    ) -> None:
        self.task = task
        self.agent = agent
        self.allowance = allowance
        self.is_held_out = is_held_out
        self.seed = seed if seed is not None else agent.config.seed if agent.config else 0
        self.has_new_values = False  # since the agent's steps were recorded
        self.recorder = BoundedRecorder(task.layout)
        self.baselines: dict[str, Score] = {}
        self.untried: list[str] = []  # the baselines that the allowance did not reach
        self.failures: dict[str, Exception] = {}  # of the baselines that broke the environment
        self._caps: dict[str, int] = {}  # of the baselines that need more steps than `cap`
        self._make_envs = make_envs

    @property
    def score(self) -> Score:
        assert self.agent.score is not None
        return self.agent.score

    @property
    def cap(self) -> int:
        """The most steps in a baseline's episode: far more than the agent's own episodes take."""
        longest = self.agent.score.lengths.max() if self.agent.score else 0
        least = min(BASELINE_CAP, self.allowance / 50)
        return self.task.time_limit or int(np.clip(4 * longest, least, LONGEST_EPISODE))

    @cached_property
    def _envs(self) -> VectorEnv:
        if self._make_envs:
            return self._make_envs()
        workers = self.agent.config.workers if self.agent.config else None
        return self.task.make_vector_env(self.task.max_parallel_episodes(NUM_ENVS), workers)

    @cached_property
    def greedy(self) -> GreedyPolicy:
        agent = self.agent
        return GreedyPolicy(agent.q, agent.parameters, self.task.layout, agent.layout)

    def revalue(self, parameters: Parameters) -> None:
        """Give the agent parameters with the same greedy policy, so that its score stays valid."""
        self.agent.parameters = runtime.placed(parameters, self.agent.q)
        self.has_new_values = True
        vars(self).pop("greedy", None)

    def _random_policy(self) -> Policy:
        return RandomPolicy(self.task.layout, np.random.default_rng([self.seed, Stream.FINAL, 1]))

    def _play(
        self, policy: Policy, episodes: range, cap: int, recorder: Recorder | None = None
    ) -> Score:
        """An episode's number decides its seed, so that every policy meets the same episodes."""
        seeds = episode_seeds([self.seed, Stream.FINAL], episodes.stop)
        seeds = seated(seeds, self.task)[episodes.start :]
        gamma = self.agent.origin.gamma
        if isinstance(policy, Rule):
            return play(policy.env, policy.layout, policy, seeds, cap, gamma, batch_size=1)
        return play_independent(
            self.task, self._envs, policy, seeds, cap, gamma, recorder, first=episodes.start
        )

    def extend_score(self, episodes: int) -> Score:
        """Play on until the agent's score has at least so many episodes."""
        agent = self.agent
        parts = [agent.score] if agent.score else []
        if more := range(len(parts[0].returns) if parts else 0, episodes):
            cap = self.task.time_limit or LONGEST_EPISODE
            parts.append(self._play(self.greedy, more, cap, self.recorder))
        tails = [Tail(*each) for each in agent.origin.tails]
        agent.score = dataclasses.replace(joined(parts), tails=tails)
        return agent.score

    def play_agent(self, budget: float) -> None:
        """Score 100 episodes: fewer if they are long, and more if a rare reward matters."""
        self.agent.score = None
        first = FIRST_EPISODES
        if self.allowance < math.inf:
            length = self.extend_score(1).lengths[0]
            least = 2 if length < self.allowance else 1  # an interval needs two
            first = int(np.clip(self.allowance / 3 / length, least, FIRST_EPISODES))
            budget = min(budget, self.allowance / 3)
        affordable = int(budget / self.extend_score(first).lengths.mean())
        score = self.extend_score(min(affordable, FRESH_EPISODES))
        noise = max(2 * standard_error(score.returns), 0.01 * abs(score.mean))
        for tail in score.tails:
            if abs(tail.allowance(len(score.returns))) > noise:
                self.extend_score(min(affordable, math.ceil(3 * ENOUGH_EVENTS / tail.rate)))

    def play_baselines(self, budget: float, most: float, rule: Rule | None = None) -> None:
        """Play each baseline on the score's first episodes, and then more of the undecided ones.

        `budget` is for the first part, and `most` for the whole, in steps.
        """
        ours, scores = self.score, self.baselines
        most = min(most, self.allowance / 3)
        total = len(ours.returns)
        policies = {RANDOM: self._random_policy()}
        if rule:
            policies[RULE] = rule
        for action, policy in constant_policies(self.task.layout).items():
            policies[f"always {action}"] = policy

        def spent() -> float:
            return sum(int(each.lengths.sum()) for each in scores.values())

        # With a limited allowance, each baseline gets one episode before any gets a second.
        pilot = min(PILOT_EPISODES, total)
        for episodes in [1, pilot] if self.allowance < math.inf else [pilot]:
            for name, policy in policies.items():
                fits = spent() + ours.lengths.mean() <= self.allowance / 3
                if name not in self.failures and (fits or name == RULE):
                    self._extend_baseline(name, policy, episodes)
        self.untried = [name for name in policies if name not in scores | self.failures]

        cost = sum(each.lengths.mean() for each in scores.values())
        for name in list(scores):
            episodes = min(int(min(budget, most) / cost), FRESH_EPISODES, total)
            self._extend_baseline(name, policies[name], episodes)

        for name in sorted(scores, key=lambda name: -scores[name].mean):
            while name in scores and not _is_decided(ours, scores[name]):
                played = len(scores[name].returns)
                affordable = int((most - spent()) / scores[name].lengths.mean())
                wanted = max(played, LEAST_EQUAL_LEADS - played)
                more = min(wanted, affordable, total - played)
                if more < 1:
                    break
                self._extend_baseline(name, policies[name], played + more)

    def _extend_baseline(self, name: str, policy: Policy, episodes: int) -> None:
        parts = [self.baselines[name]] if name in self.baselines else []
        more = range(len(parts[0].returns) if parts else 0, episodes)
        if not more:
            return
        try:
            score = self._play(policy, more, self._caps.get(name, self.cap))
            longer = int(min(LONGEST_EPISODE, self.allowance / 3 / len(more)))
            if not parts and self._is_cut_short(score) and longer > self.cap:
                self._caps[name] = longer
                score = self._play(policy, more, longer)
            self.baselines[name] = joined([*parts, score])
        except Exception as error:  # an action that the agent never takes may break the simulator
            if name == RULE:
                raise
            self.baselines.pop(name, None)
            self.failures[name] = error

    def _is_cut_short(self, baseline: Score) -> bool:
        """Whether the cap stopped a baseline that, at its rate, would have overtaken the agent."""
        cut = baseline.capped & (baseline.lengths < LONGEST_EPISODE)
        if not cut.any():
            return False
        rate = float(baseline.returns[cut].sum() / baseline.lengths[cut].sum())
        return rate > 0 and rate * LONGEST_EPISODE > self.score.mean

    @property
    def is_decided(self) -> bool:
        return all(_is_decided(self.score, each) for each in self.baselines.values())

    def baseline_summaries(self) -> list[ScoreSummary]:
        summaries = []
        for name, score in self.baselines.items():
            is_unknown = self._is_cut_short(score) and score.mean <= self.score.mean
            lead = None if is_unknown else lead_over(self.score, score)
            summaries.append(dataclasses.replace(ScoreSummary.of(name, score), lead=lead))
        return summaries

    def affordable(self, episodes: int) -> int:
        """How many of so many random episodes a finding may play, in a fifth of the allowance."""
        random = self.baselines.get(RANDOM)
        length = random.lengths.mean() if random else self.cap
        return int(min(self.allowance / 5 / length, episodes))

    def record_random(self, episodes: int) -> Trajectory:
        recorder = BoundedRecorder(self.task.layout)
        self._play(self._random_policy(), range(episodes), self.cap, recorder)
        return recorder.steps()

    @cached_property
    def steps(self) -> Trajectory:
        """The steps of the episodes that the agent was scored on."""
        return self.recorder.steps()


def remember_task(agent: Agent, held_out: Task) -> None:
    """Record the held-out task as the agent's environment, so that later scores use it too."""
    arguments = dict(held_out.env_args or {}) or None
    agent.origin = dataclasses.replace(agent.origin, env=held_out.name, env_args=arguments)


def score_agent(
    agent: Agent,
    task: Task,
    budget: int | None = None,
    make_envs: Callable[[], VectorEnv] | None = None,
    most_steps: float = math.inf,
) -> FinalEvaluation:
    """Score an agent that was trained on `task`, for `budget` steps if the user set a limit."""
    scored = task.held_out or task
    is_held_out = task.held_out is not None
    if is_held_out:
        remember_task(agent, scored)
    allowance = min(scored.allowance(budget), most_steps)
    evaluation = FinalEvaluation(
        scored, agent, make_envs, allowance=allowance, is_held_out=is_held_out
    )
    evaluation.play_agent(float(np.clip(agent.steps / 10, *SCORE_STEPS)))
    return evaluation
