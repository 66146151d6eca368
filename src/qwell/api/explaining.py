"""An agent's policy as a few readable rules, which are an agent too."""

import dataclasses
import math
import os
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Unpack

import numpy as np

from qwell.agent import Agent, load
from qwell.api.evaluation import task_for
from qwell.api.loading import OwnCode
from qwell.config.keywords import EnvSource, PathLike
from qwell.display.charts import action_label, number
from qwell.envs.layout.rows import split_view
from qwell.envs.task import Task
from qwell.errors import InputError
from qwell.evaluation.collect import Recorder
from qwell.evaluation.episode_policies import GreedyPolicy, Policy, RandomPolicy, UserPolicy
from qwell.evaluation.episodes import Stream, episode_seeds, play
from qwell.maths import policies
from qwell.maths.decision_tree import Node, growing_trees
from qwell.q_functions.actor_state import has_memory
from qwell.q_functions.regressors import ForestQ
from qwell.score import Score
from qwell.storage import outputs
from qwell.types import Array, Parameters

MOST_COLUMNS, MOST_ACTIONS = 256, 256
ENOUGH_SHARE = 0.95
NEAR = 0.98  # a tree that earns this share needs no more rules
ROUNDS, SECONDS = 16, 5.0  # for the search
MOST_MISSES = 2  # in looking for a smaller tree
ENVS = 20
ROUND_STEPS, FINAL_STEPS = 4000, 10_000
MOST_SAMPLES = 20_000
LONGEST_EPISODE = 2000  # where the environment has no time limit


class Rule(NamedTuple):
    conditions: list[str]
    action: str
    share: float  # of the steps

    def __str__(self) -> str:
        when = f"If {' and '.join(self.conditions)}" if self.conditions else "Always"
        return f"{when}: {self.action}  ({self.share:.0%})"


@dataclass(frozen=True)
class Explanation:
    rules: list[Rule]
    agent: Agent  # that follows them
    agreement: float  # the share of the original agent's steps in which they choose as it does
    score: Score
    agents_score: Score  # on the same episodes
    share: float  # of the agent's lead over random play; NaN if it has none

    def as_json(self) -> dict[str, object]:
        return {
            "rules": [each._asdict() for each in self.rules],
            "agreement": self.agreement,
            "mean_return": self.score.mean,
            "agents_return": self.agents_score.mean,
            "share": self.share,
            "is_faithful": self.share >= ENOUGH_SHARE,
        }

    def __str__(self) -> str:
        lines = list(map(str, self.rules))
        summary = (
            f"These {len(self.rules)} rules choose as the agent does in {self.agreement:.0%} of "
            f"its steps. They earn {number(self.score.mean)}, where it earns "
            f"{number(self.agents_score.mean)}, on the same {len(self.score.returns)} episodes."
        )
        if math.isnan(self.share):
            summary += " The agent does no better than random play, so there is little to explain."
        elif self.share < ENOUGH_SHARE:
            summary += (
                f" That is only {self.share:.0%} of its lead over random play, so the rules are a "
                "rough sketch of the agent, and cannot stand in for it."
            )
        if self.agent.layout.masked:
            summary += " Where a rule's action is illegal, they take the next best."
        return "\n".join([*lines, "", summary])


def _as_parameters(tree: Node, actions: int) -> Parameters:
    """A forest with a tree for each action. All have the same splits, and their own values."""
    nodes = list(tree.nodes())
    places = {node: place for place, node in enumerate(nodes)}
    children = np.array([[places[x] for x in node.children or (node, node)] for node in nodes])
    splits = np.array([node.split[1:] if node.split else (0, 0) for node in nodes])
    roots = len(nodes) * np.arange(actions, dtype=np.int32)[:, None]
    return {
        "roots": roots,
        "column": np.tile(splits[:, 0], actions).astype(np.int32),
        "threshold": np.tile(splits[:, 1], actions).astype(np.float32),
        "children": (children + roots[:, None]).reshape(-1, 2).astype(np.int32),
        "value": np.float32([node.values for node in nodes]).T.ravel(),  # type: ignore[arg-type]
    }


def _values(tree: Node, rows: Array) -> Array:
    if not (tree.children and tree.split):
        return tree.values
    goes_right = rows[:, tree.split.column, None] > tree.split.threshold
    return np.where(goes_right, _values(tree.children[1], rows), _values(tree.children[0], rows))


def _policy_of(tree: Node, width: int) -> Policy:
    """In NumPy, since each tree would otherwise be compiled."""

    def choose(views: Array, time: int, rewards: Array) -> tuple[Array, Array]:
        rows, mask = split_view(views.astype(np.float32), width)
        values = np.broadcast_to(_values(tree, rows), (len(rows), len(tree.values)))
        values = policies.legal(values, mask)
        return values.argmax(-1), values.max(-1)

    return choose


def _rules(
    tree: Node, agent: Agent, views: Array, ranges: Mapping[int, tuple[float, float]]
) -> Iterator[Rule]:
    if tree.children and tree.split:
        _, column, threshold = tree.split
        low, high = ranges.get(column, (-math.inf, math.inf))
        for child, limits in zip(tree.children, ((low, threshold), (threshold, high)), strict=True):
            yield from _rules(child, agent, views, {**ranges, column: limits})
        return
    conditions = [_condition(agent, column, *limits) for column, limits in ranges.items()]
    name = agent.action_names[int(tree.values.argmax())]
    applies = np.ones(len(views), bool)
    for column, (low, high) in ranges.items():
        applies &= (low < views[:, column]) & (views[:, column] <= high)
    yield Rule(conditions, action_label(name), float(applies.mean()))


def _condition(agent: Agent, column: int, low: float, high: float) -> str:
    """For values above `low` and up to `high`, in the observation's own units."""
    seen, name = agent.layout.observations, agent.observation_names[column]
    columns = agent.origin.columns or agent.observation_names
    if labels := (agent.origin.labels or {}).get(columns[column]):
        return f"{name} is {' or '.join(x for at, x in enumerate(labels) if low < at <= high)}"
    start = seen.start[column]
    if seen.whole[column]:
        first, last = np.floor([low, high]) + np.array([1, 0]) + start
        if first == last:
            return f"{name} = {first:.0f}"
        above, below = f"{name} ≥ {first:.0f}", f"{name} ≤ {last:.0f}"
        between = f"{first:.0f} ≤ {below}"
    else:
        lower, upper = (f"{float(str(np.float32(x))) + start:.12g}" for x in (low, high))
        above, below = f"{name} > {lower}", f"{name} ≤ {upper}"
        between = f"{lower} < {below}"
    return below if low == -math.inf else above if high == math.inf else between


def _least_likely(score: Score, agents: Score) -> float:
    """Less a standard error of the gap, or a crude tree would be kept for its luck."""
    gaps = score.returns - agents.returns
    return score.mean - float(gaps.std()) / math.sqrt(len(gaps))


class _Search:
    """Each round fits trees to all states so far, and adds those that the trees reach (DAgger)."""

    def __init__(self, agent: Agent, task: Task, seed: int) -> None:
        self._task, self._seed = task, seed
        self._envs = task.make_vector_env(ENVS)
        self.greedy = GreedyPolicy(agent.q, agent.parameters, task.layout, agent.layout)
        self._length = self.play(self.greedy, ENVS, Stream.PROBING)[0].lengths.mean()
        random = RandomPolicy(task.layout, np.random.default_rng(seed))
        score = self.play(random, ENVS, Stream.FINAL)[0]
        if (more := self.episodes(ROUND_STEPS, score.lengths.mean())) > ENVS:
            score = self.play(random, more, Stream.FINAL)[0]
        self.floor = score.mean

    def episodes(self, steps: int, length: float | None = None) -> int:
        """That take about so many steps, if they are as long as the agent's."""
        return ENVS * int(np.clip(steps / (length or self._length) / ENVS, 1, 25))

    def play(self, policy: Policy, episodes: int, stream: Stream) -> tuple[Score, Array]:
        """The score, and the views that were met."""
        task, seeds = self._task, episode_seeds([self._seed, stream], episodes)
        recorder, cap = Recorder(task.layout), task.time_limit or LONGEST_EPISODE
        score = play(self._envs, task.layout, policy, seeds, cap, 1.0, watch=recorder)
        return score, recorder.records().views

    def values(self, views: Array) -> Array:
        """The agent's, in blocks of one size so that nothing is compiled again."""
        blocks = np.resize(views, (-(-len(views) // ENVS), ENVS, views.shape[1]))
        return np.concatenate([self.greedy.values(x, 0, None) for x in blocks])[: len(views)]

    def best_tree(self, most_rules: int) -> Node:
        width, episodes = self._task.layout.width, self.episodes(ROUND_STEPS)
        ours, views = self.play(self.greedy, episodes, Stream.PROBING)
        enough = ours.mean - (1 - NEAR) * abs(ours.mean - self.floor)
        deadline, rng = time.monotonic() + SECONDS, np.random.default_rng(self._seed)
        views = views[:MOST_SAMPLES]
        values, misses = self.values(views), 0
        played: list[tuple[float, Node]] = []
        for _ in range(ROUNDS):
            chosen = rng.permutation(len(views))[: MOST_SAMPLES // 2]
            rows = views[chosen, :width].astype(np.float32)
            trees = list(growing_trees(rows, values[chosen], most_rules))
            # Once one is good enough, look for a smaller one.
            fewest = min((len(x.leaves) for mean, x in played if mean >= enough), default=None)
            if fewest is not None:
                trees = [each for each in trees if len(each.leaves) <= fewest // 2]
            if not trees or misses == MOST_MISSES or (played and time.monotonic() > deadline):
                break
            score, met = self.play(_policy_of(trees[-1], width), episodes, Stream.PROBING)
            played.append((_least_likely(score, ours), trees[-1]))
            misses += fewest is not None and played[-1][0] < enough
            met = met[rng.permutation(len(met))[:ROUND_STEPS]]
            views, values = np.vstack([views, met]), np.vstack([values, self.values(met)])
        return max(played, key=lambda x: (min(x[0], enough), -len(x[1].leaves)))[1]


def _require_explainable(agent: Agent) -> None:
    layout = agent.layout
    obstacles = {
        "a memory": has_memory(agent.q),
        "factored actions": layout.actions.is_factored,
        "features of your own": layout.observations.function,
        f"over {MOST_COLUMNS} observed values": layout.width > MOST_COLUMNS,
        f"over {MOST_ACTIONS} actions": layout.actions.count > MOST_ACTIONS,
    }
    for obstacle in filter(obstacles.get, obstacles):
        raise InputError(
            f"This agent has {obstacle}, which a few rules cannot show. Use `qwell watch`, or "
            "agent.explain(observation) for one decision."
        )


def explain(
    agent: Agent | PathLike,
    env: EnvSource = None,
    rules: int = 16,
    seed: int = 0,
    *,
    to: PathLike | None = None,
    env_args: Mapping[str, object] | None = None,
    max_episode_steps: int | None = None,
    opponent: UserPolicy | PathLike | None = None,
    **code: Unpack[OwnCode],
) -> Explanation:
    """Find at most so many rules that act as the agent does, and play them beside it.

    Args:
        agent: An agent, its file or its run folder.
        env: As for `evaluate`, like `env_args`, `max_episode_steps` and `opponent`.
        rules: The most that there may be.
        seed: Decides the episodes.
        to: A file in which to save the rules as an agent.
        **code: What `load` would need to open the agent.

    Returns:
        The `rules`, an `agent` that follows them, their `agreement`, `score` and `share`, and the
        `agents_score`.
    """
    if not (isinstance(rules, int) and 1 <= rules <= 256):
        raise InputError(f"rules={rules!r} is impossible. Give a whole number from 1 to 256.")
    agent = load(agent, **code) if isinstance(agent, str | os.PathLike) else agent
    _require_explainable(agent)
    if to is not None:
        outputs.AGENT.require_writable(Path(to))
    settings = {"env_args": env_args, "max_episode_steps": max_episode_steps, "opponent": opponent}
    with task_for(agent, env, settings) as task:
        search = _Search(agent, task, seed)
        tree = search.best_tree(rules)
        follow, episodes = _policy_of(tree, task.layout.width), search.episodes(FINAL_STEPS)
        ours, views = search.play(search.greedy, episodes, Stream.FINAL)
        theirs, met = search.play(follow, episodes, Stream.FINAL)
        floor = search.floor
        views = views[:: len(views) // ROUND_STEPS + 1]
        agreement = np.mean(follow(views, 0, None)[0] == search.values(views).argmax(-1))
        layout, known = task.layout, task.known_masks
    origin = dataclasses.replace(agent.origin, algo="rules")
    parameters = _as_parameters(tree, layout.actions.count) | known
    follower = Agent(ForestQ(tree.depth), parameters, layout, origin)
    follower.score = theirs
    if to is not None:
        follower.save(to)
    share = (theirs.mean - floor) / (ours.mean - floor) if ours.mean > floor else math.nan
    return Explanation(
        list(_rules(tree, follower, met, {})), follower, float(agreement), theirs, ours, share
    )
