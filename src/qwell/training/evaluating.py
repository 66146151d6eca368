"""The evaluation callback: is the task solved, has progress ended, and which agent is best?

Everything here is counted in steps, never in seconds, so that a seed repeats its run.
"""

import math
from dataclasses import replace
from functools import cached_property

import numpy as np

from qwell.agent import Agent
from qwell.envs.layout.rows import VectorEnv
from qwell.evaluation.episodes import LONGEST_EPISODE, Stream
from qwell.evaluation.evaluators import CompiledEvaluator, Evaluator, HostEvaluator
from qwell.evaluation.final import FinalEvaluation, score_agent
from qwell.evaluation.significance import CONFIDENCE, holds, is_better, unseen_loss
from qwell.runners.compiled_envs import CompiledRunner
from qwell.runners.python_envs import PythonRunner
from qwell.score import ENOUGH_EVENTS, UNSEEN_EVENTS, Score, joined, standard_error
from qwell.training.deadline import TimeBudget
from qwell.training.evaluation_base import Evaluation
from qwell.training.loop import Row, Training
from qwell.types import LONG_EPISODE, Parameters

EVALUATION_ENVS = 20
EVALUATION_STEPS = 2500  # what one evaluation should cost
LEAST_CONFIRMING, GAME_CONFIRMING, LEAST_COMPARING = 40, 10, 5  # episodes
LEAST_PATIENCE, CURIOUS_PATIENCE, UNREWARDED_PATIENCE = 50_000, 600_000, 800_000
GAME_PATIENCE = 1_500_000  # a video game may show no gain for a million steps, and then be learnt
PATIENCE_PER_EXPLORATION = 6  # times the steps over which ε falls
PATIENCE_PER_TARGET = 10  # periods of the target network; values move one backup in each
NEAR_THRESHOLD = 0.1  # of the way back from it to the worst evaluation
LARGE_GAIN = 0.05  # of the range of returns
DISCOVERY_STEPS = 150_000
CHEAP_DESIGNS = ("patches", "small")  # a step of training costs little more than one of evaluation
ENDLESS_CAP = 3000  # steps, where agents are compared on a task that may have no end
LEAST_GAME_CAP = 2000  # the same, on a video game
COOLING_STEPS, COOLING_SHARE = 40_000, 0.2  # and this share of the steps that came before


def _cooled(steps: int) -> int:
    """When a run ends whose progress ended at `steps`: the learning rate first falls to nothing."""
    return math.ceil(steps * (1 + COOLING_SHARE)) + COOLING_STEPS


class PeriodicEvaluation(Evaluation):
    """Plays episodes of its own, now and then."""

    def __init__(self, training: Training, time: TimeBudget | None = None) -> None:
        super().__init__(training, time)
        runner = training.runner
        self._evaluator: Evaluator
        if isinstance(runner, CompiledRunner) and self._task is training.task:
            self._evaluator = CompiledEvaluator(runner.env, self._task.time_limit, runner.device)
        else:
            self._evaluator = HostEvaluator(self.envs, self._task, training.task.layout)
        # With one instance in all, an evaluation cuts the training episode that is under way.
        self._borrows_envs = isinstance(runner, PythonRunner) and training.task.fixed_num_envs
        self.record.next_step = self._config.warmup + self._interval(cost=0)

    @cached_property
    def envs(self) -> VectorEnv:
        count = EVALUATION_ENVS // (2 if self._config.convolutions != "none" else 1)
        return self._task.shared_vector_env(
            self._task.max_parallel_episodes(count), self._config.workers
        )

    @property
    def deadline(self) -> float:  # type: ignore[override]
        return self.record.next_step if self._config.evaluate_every else math.inf

    def needs_policy(self, steps: int) -> bool:
        return self._config.evaluate_every != 0 and steps >= self.record.next_step

    def after_iteration(self, row: Row) -> None:
        training, clock = self._training, self._training.clock
        is_last = training.stop_reason() is not None and self._config.evaluate_every != 0
        if self.record.near_step is not None and self._is_near(row.get("return", -math.inf)):
            self.record.next_step = self.record.near_step
        if training.record.broken or not (is_last or self._is_due()):
            return
        score = self._evaluate()
        self.resume_training()
        self._note_cells(row.get("cells", 0))
        if self._is_open_ended and not clock.cooling and clock.steps >= self._patience_ends:
            clock.cooling = (clock.steps, _cooled(clock.steps))
        row["eval_return"] = score.mean
        row["eval_value"] = float(score.predicted.mean())
        row["eval_discounted"] = float(score.discounted.mean())
        if score.mean_goal is not None:
            row["eval_goal"] = score.mean_goal

    def resume_training(self) -> None:
        """Call it after playing on `envs`, which may be those that are trained on."""
        training = self._training
        if self._borrows_envs:
            training.restart_episodes()
            training.record.last_restart = (training.clock.steps, training.clock.episodes)

    def is_stuck_for(self, steps: int) -> bool:
        """Whether all episodes earn the same, and have for so long. It says so only once."""
        record = self.record
        if record.was_stuck or not (self._is_open_ended and record.is_flat):
            return False
        record.was_stuck = self._steps - record.progress_step >= steps and not record.solved
        return record.was_stuck

    def affordable(self, steps: int) -> int:
        """The number of episodes that take about so many steps, within the budget."""
        return self._episodes(steps, LEAST_COMPARING, steps // 20, 0.1)

    @property
    def cap(self) -> int:
        """Steps after which an episode is stopped, where agents are compared."""
        return self._task.time_limit or max(2 * self._training.record.longest_episode, ENDLESS_CAP)

    def score_of(self, agent: Agent, episodes: int, cap: int) -> Score:
        """On episodes that are the same for every attempt of a run."""
        return self._play(agent.parameters, episodes, [Stream.CHALLENGING], cap)

    def _is_near(self, mean_return: float) -> bool:
        if self.threshold is None:
            return False
        whole_way = self.threshold - (self.record.worst or 0)
        return self.threshold - mean_return <= NEAR_THRESHOLD * whole_way

    @property
    def _is_video_game(self) -> bool:
        """Whether it is seen as frames, and its episodes may be long."""
        has_frames = self._config.convolutions not in ("none", "board")
        return has_frames and (self._task.time_limit or self._longest_played) > LONG_EPISODE

    @property
    def _longest_played(self) -> int:
        """The most steps in an episode of training, ended or not."""
        training = self._training
        return max(training.record.longest_episode, int(training.unfinished.length.max()))

    def _for_ranking(self, score: Score) -> Score:
        """A game's discounted return covers only its opening, so its plain one stands in."""
        return replace(score, discounted=score.returns) if self._is_video_game else score

    def _is_due(self) -> bool:
        """A shared instance first finishes an episode, or training might never see one end."""
        (steps, episodes), clock = self._training.record.last_restart, self._training.clock
        is_waiting = clock.episodes == episodes and clock.steps - steps < LONGEST_EPISODE
        return self.needs_policy(clock.steps) and not (self._borrows_envs and is_waiting)

    @property
    def _steps(self) -> int:
        return self._training.clock.steps

    @property
    def allowance(self) -> float:
        """The environment steps that evaluations may spend in all."""
        return min(self._task.allowance(self._training.budget), self.time.allowance())

    def _play(
        self, parameters: Parameters, episodes: int, stream: list[int], cap: int = 0
    ) -> Score:
        q, gamma = self._training.algorithm.q, self._training.state.hyperparameters.gamma
        limit = self._task.time_limit
        # A greedy policy may loop until a limit of hours. Until training has ended an episode,
        # nothing says how long one should last.
        if limit and cap and self._is_video_game and self._training.clock.episodes:
            limit = min(limit, max(cap, 2 * self._longest_played, LEAST_GAME_CAP))
        cap = limit or min(cap or LONGEST_EPISODE, LONGEST_EPISODE)
        return self._evaluator(q, parameters, episodes, [self._config.seed, *stream], cap, gamma)

    def _interval(self, cost: float, is_near: bool = False) -> int:
        """Steps until the next evaluation, after one that played `cost` steps."""
        config = self._config
        if config.evaluate_every:
            return config.evaluate_every
        # A compiled evaluation's step is far cheaper than a training step.
        cost *= 3 if self._evaluator.batch_size == 1 else 0.2
        if self.record.episode_length > LONG_EPISODE or config.convolutions in CHEAP_DESIGNS:
            near_factor = 0.75 if self._is_video_game else 1.5
            cost *= near_factor if is_near else 4
        iteration = self._training.algorithm.spec.iteration_rollouts * config.rollout_steps
        if self.threshold is None:
            return int(max(iteration, 2 * cost, (config.steps or self._steps) / 12))
        return int(max(iteration, cost, self._steps / 20))

    def _episodes(self, steps: float, least: int, most: int, share: float) -> int:
        """As many episodes as fit in `steps`, but in no more than a share of the allowance."""
        length, batch = self.record.episode_length, self._evaluator.batch_size
        wanted = min(max(steps / length, least), most, max(share * self.allowance // length, 1))
        return math.ceil(wanted / batch) * batch

    def _evaluate(self) -> Score:
        training, record, config = self._training, self.record, self._config
        if self.best is None and training.clock.episodes and self.allowance < math.inf:
            record.episode_length = self._steps / training.clock.episodes
        share = 0.05
        if config.evaluate_every:
            share = 0.25 * config.evaluate_every / (config.steps or self._steps)
        episodes = self._episodes(EVALUATION_STEPS, 5, 100, share)
        # A short cap keeps evaluations cheap while a policy may still never end its episodes.
        gamma = training.state.hyperparameters.gamma
        horizon = round(1 / max(1 - gamma, 1e-3))
        cap = max(500, 2 * training.record.longest_episode, 2 * horizon)
        parameters = training.policy()[1]
        score = self._play(parameters, episodes, [Stream.PERIODIC], cap)

        record.episode_length = float(score.lengths.mean())
        discounted = float(self._for_ranking(score).discounted.mean())
        # Returns under another γ cannot be compared.
        is_outdated = record.best_gamma not in (None, gamma)
        if record.best_return is None or is_outdated or discounted >= record.best_return:
            record.best_gamma = gamma
            self.best, record.best_step, record.best_return = parameters, self._latest, discounted
        self._note_progress(score)
        cost = float(score.lengths.sum())
        if self.threshold is not None and holds(score, self.threshold, 0, 1):
            cost += self._confirm(parameters, self.threshold) / 3
        record.next_step = self._steps + self._interval(cost, self._is_near(score.mean))
        if self._is_video_game:
            record.near_step = self._steps + self._interval(cost, is_near=True)
        return score

    def _confirming_sizes(self) -> tuple[int, int, int]:
        """The fewest episodes that may confirm a threshold, those played at a time, the most."""
        has_long_episodes = self.record.episode_length > LONG_EPISODE
        if has_long_episodes and self._is_video_game:
            # Here, training on widens the margin sooner than more episodes would narrow the doubt.
            batch = max(self._evaluator.batch_size, GAME_CONFIRMING)
            return GAME_CONFIRMING, batch, 4 * batch
        least = LEAST_CONFIRMING // (2 if has_long_episodes else 1)
        batch = max(self._evaluator.batch_size, least // 2)
        return least, batch, 10 * batch

    def _confirm(self, parameters: Parameters, threshold: float) -> int:
        """Play new episodes until the margin is enough or cannot become so; return the cost."""
        least, batch, most = self._confirming_sizes()
        if least * self.record.episode_length > self.allowance:  # finishing the run costs less
            return 0
        scores: list[Score] = []
        for played in range(batch, most + 1, batch):
            scores.append(self._play(parameters, batch, [Stream.CONFIRMING, self._steps, played]))
            score = joined(scores)
            if not holds(score, threshold, CONFIDENCE, most):
                break
            # A small sample may hold none of a policy's rare failures, so it must clear more.
            confidence = CONFIDENCE * (1 if played >= most // 2 else 2)
            if played >= least and holds(score, threshold, confidence, played):
                score = self._with_rare_losses(score, parameters, threshold)
                self.record.solved = self._clears_unseen_losses(score, threshold)
                break
        return int(score.lengths.sum())

    def _clears_unseen_losses(self, score: Score, threshold: float) -> bool:
        played = len(score.returns)
        return holds(
            score, threshold + unseen_loss(self._training.tails, played), CONFIDENCE, played
        )

    def _with_rare_losses(self, score: Score, parameters: Parameters, threshold: float) -> Score:
        """Add enough episodes to show a rare loss that could matter, if they cost little enough."""
        if self._clears_unseen_losses(score, threshold):
            return score
        loss, margin = min(self._training.tails), max(score.mean - threshold, 1e-30)
        needed = math.ceil(min(ENOUGH_EVENTS / loss.rate, -2 * UNSEEN_EVENTS * loss.size / margin))
        if needed * score.lengths.mean() > min(self._steps, self.allowance / 3):
            return score
        return joined([score, self._play(parameters, needed, [Stream.CONFIRMING, self._steps])])

    def _note_progress(self, score: Score) -> None:
        """Progress is a better return, or values still on their way to what they should be."""
        record = self.record
        record.worst = score.mean if record.worst is None else min(record.worst, score.mean)
        # Evaluations share their first episodes, so those can be compared in pairs.
        pairs = zip(score.returns, record.progress_returns or score.returns, strict=False)
        gains = np.array([now - then for now, then in pairs])
        noise = max(1.5 * standard_error(gains), 0.003 * (score.mean - record.worst))
        if record.progress_returns is None or gains.mean() > noise:
            record.progress_returns, record.progress_step = score.returns.tolist(), self._steps
        large = max(LARGE_GAIN * (score.mean - record.worst), 2 * standard_error(score.returns))
        if record.gain_return is None or score.mean - record.gain_return > large:
            record.gain_return, record.gain_step = score.mean, self._steps
        record.is_flat = bool(np.ptp(score.returns) <= 1e-6 * abs(score.mean))
        value = abs(float(score.predicted.mean()))
        if 1.25 * record.progress_value < value < math.inf:
            record.progress_value = value
            record.progress_step = max(record.progress_step, self._steps // 2)

    def _note_cells(self, cells: int) -> None:
        """For a while, finding new states is progress. Their number falls if the grid coarsens."""
        record = self.record
        if self._steps > DISCOVERY_STEPS + self._training.clock.unrewarded:
            return
        if not record.progress_cells <= cells <= 1.1 * record.progress_cells:
            record.progress_cells, record.progress_step = cells, self._steps

    @property
    def _patience_ends(self) -> int:
        """The step by which progress must next be made.

        The wait grows with the run, and is longer where a threshold is unmet. A task that has paid
        nothing yet gets much longer, in case its reward is sparse.
        """
        config, clock, progressed = self._config, self._training.clock, self.record.progress_step
        wait = max(
            PATIENCE_PER_EXPLORATION * (config.epsilon_steps or 0),
            PATIENCE_PER_TARGET * config.target_every * config.uses("target_every"),
            2 * progressed // 3,
            CURIOUS_PATIENCE if config.curiosity else LEAST_PATIENCE,
            GAME_PATIENCE if self._is_video_game and config.algo == "auto" else 0,
        )
        end = config.warmup + progressed + wait * (1 if self.threshold is None else 3)
        if clock.unrewarded == clock.steps > 0:
            return max(end, UNREWARDED_PATIENCE)
        return end + clock.unrewarded

    @property
    def expected_last_step(self) -> int:
        return _cooled(self._patience_ends)

    def score(self, agent: Agent) -> FinalEvaluation:
        task, in_time = self._training.task, self.time.allowance(agent.steps)
        return score_agent(agent, task, self._training.budget, lambda: self.envs, in_time)

    def _is_best_better_than(self, latest: Parameters) -> bool:
        if self.best is None or self.record.solved or self.record.best_step == self._latest:
            return False
        episodes = self._episodes(4 * EVALUATION_STEPS, 10, 200, 0.1)
        if episodes < LEAST_COMPARING:
            return False
        cap = math.ceil(4 * self.record.episode_length) + 500
        earlier = self._play(self.best, episodes, [Stream.COMPARING], cap)
        later = self._play(latest, episodes, [Stream.COMPARING], cap)
        return is_better(self._for_ranking(earlier), self._for_ranking(later), self._training.tails)
