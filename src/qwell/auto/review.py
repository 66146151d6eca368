"""What can be measured of a task and of the best agent so far. Nothing is until it is asked for."""

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from qwell.agent import Agent
from qwell.auto.probe import Probe, lead_over_constant, probe
from qwell.evaluation.episodes import Stream, episode_seeds
from qwell.maths import cells
from qwell.score import Score, standard_error
from qwell.training.evaluating import PeriodicEvaluation
from qwell.training.loop import Training
from qwell.types import input_width

if TYPE_CHECKING:
    from qwell.auto.prediction import Predictions

PROBE_STEPS = 30_000
SCORE_STEPS = 4000
MOST_PREDICTED_INPUTS = 256
LEAST_REPEATS = 1000
GRID_ROWS = 3000
MOST_PROBED_CELLS, MOST_GRID_COLUMNS = 1500, 16
TRIES_PER_ACTION = 5  # a cell with fewer lies on the frontier


class Review:
    def __init__(self, training: Training, evaluation: PeriodicEvaluation, agent: Agent) -> None:
        self._training, self._evaluation, self._agent = training, evaluation, agent
        self.config, self.task = training.config, training.task.held_out or training.task
        self.inputs = input_width(self.task.layout.observations.categories)
        self.last_large_gain = evaluation.record.gain_step

    @cached_property
    def score(self) -> Score:
        evaluation = self._evaluation
        return evaluation.score_of(self._agent, evaluation.affordable(SCORE_STEPS), evaluation.cap)

    @cached_property
    def probe(self) -> Probe:
        steps = min(PROBE_STEPS, self._evaluation.allowance / 10)
        envs, longest = self._evaluation.envs, self._training.record.longest_episode
        return probe(self.task, envs, self._agent, steps, self.config.seed, longest)

    @cached_property
    def predictions(self) -> "Predictions | None":
        """None where there is nothing to find out, or the tests would cost too much."""
        is_large = self.inputs + self.task.layout.actions.count > MOST_PREDICTED_INPUTS
        if is_large or self.task.model or self._is_deterministic():
            return None
        from qwell.auto.prediction import Predictions  # which imports Equinox

        return Predictions(self.probe.steps, self.task.layout, self.config.seed)

    def _is_deterministic(self) -> bool:
        """Whether the same observation and action always had the same outcome, in any episode."""
        steps = self.probe.steps
        if any(len(np.unique(column)) > cells.MOST_LEVELS for column in steps.observation.T):
            return False  # the steps that matter may be those that never recur
        before = cells.row_numbers(np.column_stack([steps.observation, steps.action]))
        after = np.column_stack([before, steps.next_observation, steps.reward, steps.terminated])
        episode = np.cumsum(np.roll(steps.is_last, 1))
        repeats = cells.row_numbers(np.column_stack([before, episode])).max() - before.max()
        return bool(repeats >= LEAST_REPEATS and cells.row_numbers(after).max() == before.max())

    @property
    def return_range(self) -> float:
        """Between good and bad play."""
        return float(np.ptp([*np.quantile(self._all_returns, [0.1, 0.9]), self.score.mean]))

    @property
    def return_scale(self) -> float:
        """On which a gain is large or small. Ruinous noisy play must not make every gain small."""
        return min(self.return_range, max(abs(self.score.mean), float(self.score.returns.std())))

    @property
    def _all_returns(self) -> np.ndarray:
        return np.append(self.probe.score.returns, self.score.returns)

    @property
    def returns_never_vary(self) -> bool:
        return not np.ptp(self._all_returns)

    @property
    def is_steady(self) -> bool:
        """Whether the agent's episodes all earn much the same."""
        return bool(self.score.returns.std() <= 0.1 * self.return_range)

    @property
    def earns_the_most_seen(self) -> bool:
        best = np.quantile(self._all_returns, 0.99)
        is_near = best - self.score.mean <= 0.05 * self.return_scale
        return bool(is_near and not self.returns_never_vary)

    @property
    def has_nothing_to_gain(self) -> bool:
        """With rewards of many sizes, noise lowers every return, and so hides what could be."""
        return self.has_few_rewards and self.earns_the_most_seen and self.beats_a_constant

    @property
    def earns_the_most_possible(self) -> bool:
        """Whether it reaches the time limit with the largest reward at every step."""
        most = self.probe.steps.reward.max() * self.score.lengths
        is_full = self.score.truncated.all() and (self.score.returns >= 0.999 * most).all()
        return bool(is_full and most.min() > 0)

    @property
    def beats_noisy_play(self) -> bool:
        return self.score.mean > self.probe.score.mean

    @cached_property
    def beats_a_constant(self) -> bool:
        """Whether it earns more than its commonest action would alone."""
        evaluation = self._evaluation
        episodes = evaluation.affordable(SCORE_STEPS)
        seeds = episode_seeds([self.config.seed, Stream.CHALLENGING], episodes)
        cap = min(evaluation.cap, 2 * int(self.probe.score.lengths.max()))
        lead = lead_over_constant(self.task, evaluation.envs, self._agent, seeds, cap)
        return bool(lead.mean() > standard_error(lead))

    @property
    def has_few_rewards(self) -> bool:
        """Whether most steps pay one of a few amounts, so that rewards give little guidance."""
        counts = np.sort(np.unique(self.probe.steps.reward, return_counts=True)[1])
        return bool(counts[-4:].sum() >= 0.9 * counts.sum())

    @property
    def episode_length(self) -> float:
        """The agent's, or that of the noisy episodes that earned more, if they were longer."""
        noisy = self.probe.score
        better = noisy.lengths[noisy.returns > self.score.returns.max()]
        return float(max(self.score.lengths.mean(), better.max(initial=0)))

    @property
    def discounting_misleads(self) -> bool:
        """Whether it puts episodes in another order than their total returns do."""
        score = self.probe.score
        if not (np.ptp(score.returns) and np.ptp(score.discounted)):
            return False
        return bool(np.corrcoef(score.returns, score.discounted)[0, 1] < 0.9)

    @cached_property
    def has_few_states(self) -> bool:
        return cells.has_few_states(self.probe.steps.observation)

    @cached_property
    def noise_inputs(self) -> int:
        """How many observed values are drawn afresh at each step."""
        rows = self.probe.steps.observation[:GRID_ROWS]
        return 0 if self.has_few_states else sum(map(cells.is_noise, rows.T))

    @property
    def has_frontier(self) -> bool:
        """Whether some states were seldom reached, and a grid could hold all that lie beyond."""
        rows, seen = self.probe.steps.observation, self.task.layout.observations
        grid = cells.finest_grid(rows[:GRID_ROWS], seen.high - seen.low)
        visits = np.unique(grid.keys(rows), return_counts=True)[1]
        if len(visits) > MOST_PROBED_CELLS and np.count_nonzero(grid.density) > MOST_GRID_COLUMNS:
            return False
        return bool(visits.min() < TRIES_PER_ACTION * self.task.layout.actions.count)
