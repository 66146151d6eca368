"""Evaluates as training goes: is the task solved, has progress ended, and which agent is best?

Everything here is counted in steps, never in seconds, so that a seed repeats its run.
"""

import math
from dataclasses import dataclass

import numpy as np

from qwell.config import Config
from qwell.loops.evaluate import LONGEST_EPISODE, Evaluator
from qwell.score import Score, joined, standard_error
from qwell.types import Parameters

# Separate streams of episodes, so that no decision is checked on the episodes that made it.
LOOKS, CONFIRMATIONS, COMPARISON, FINAL_SCORE = range(1, 5)

FRESH_EPISODES = 100  # the size of the test that a confirmed threshold should pass
CONFIDENCE = 2.5  # standard errors; above the usual 2, because many looks are taken
LEAST_CONFIRMING = 40
LEAST_GAIN = 0.01  # of the return; any less is not worth values that have had less training
LOOK_STEPS, LEAST_LOOK_STEPS = 2500, 500  # what one look should cost
LONG_EPISODE = 1000  # beyond it, even the fewest episodes cost far more than a look should
LEAST_PATIENCE, CURIOUS_PATIENCE = 50_000, 600_000
PATIENCE_PER_EXPLORATION = 6  # times the steps over which ε falls


@dataclass
class Verdict:
    """All that the judge remembers, apart from the champion's parameters."""

    next_look: int = 0
    episode_length: float = 250.0
    solved: bool = False
    champion_step: int = -1
    champion_return: float | None = None  # discounted
    worst: float | None = None
    mark: list[float] | None = None  # the returns when progress was last made
    marked_value: float = 0.0
    marked_step: int = 0


def holds(score: Score, threshold: float, confidence: float, episodes: int) -> bool:
    """Whether fresh episodes should reach the threshold, had this score come from so many."""
    deviation = standard_error(score.returns) * math.sqrt(len(score.returns))
    margin = confidence * deviation * math.sqrt(1 / episodes + 1 / FRESH_EPISODES)
    return score.mean - margin >= threshold - 1e-6 * abs(threshold)


def is_better(earlier: Score, latest: Score) -> bool:
    """Whether an earlier agent beats the latest on the same episodes, beyond doubt.

    A gain must show in the discounted return: without it the agent has only ignored γ.
    """
    plain, discounted = earlier.returns - latest.returns, earlier.discounted - latest.discounted
    if discounted.mean() <= 0 or plain.mean() < 0:
        return False
    return any(
        gain.mean() > max(CONFIDENCE * standard_error(gain), LEAST_GAIN * abs(level.mean()))
        for gain, level in ((plain, latest.returns), (discounted, latest.discounted))
    )


class Judge:
    def __init__(
        self,
        config: Config,
        evaluate: Evaluator,
        threshold: float | None,
        time_limit: int | None,
        chunk_steps: int,
    ) -> None:
        self._config, self._evaluate, self._chunk_steps = config, evaluate, chunk_steps
        self._time_limit = time_limit
        # A small budget suggests dear steps, which looks should not spend many times over.
        self._look_steps = min(LOOK_STEPS, max((config.steps or math.inf) / 20, LEAST_LOOK_STEPS))
        open_ended = not (config.steps or config.episodes)
        self.threshold = threshold if config.stop_at is None and open_ended else config.stop_at
        self.verdict = Verdict()
        self.verdict.next_look = config.warmup + self._gap(0, 0)
        self.champion: Parameters | None = None

    def is_due(self, steps: int) -> bool:
        return self._config.evaluate_every != 0 and steps >= self.verdict.next_look

    def _gap(self, steps: int, cost: float, near: bool = False) -> int:
        """Steps until the next look, after one that played `cost` steps."""
        config = self._config
        if config.evaluate_every:
            return config.evaluate_every
        # A compiled evaluation's step is far cheaper than a training step.
        cost *= 3 if self._evaluate.wave == 1 else 0.2
        if self.verdict.episode_length > LONG_EPISODE or config.convolutions == "small":
            cost *= 1.5 if near else 4
        if self.threshold is None:
            return int(max(self._chunk_steps, 2 * cost, (config.steps or steps) / 12))
        return int(max(self._chunk_steps, cost, steps / 20))

    def _episodes(self, steps: float, least: int, most: int) -> int:
        wanted = min(max(steps / self.verdict.episode_length, least), most)
        return math.ceil(wanted / self._evaluate.wave) * self._evaluate.wave

    def look(self, parameters: Parameters, steps: int, longest_episode: int) -> Score:
        verdict, seed = self.verdict, self._config.seed
        # A short cap keeps looks cheap while a policy may still never end its episodes.
        cap = self._time_limit or min(max(500, 2 * longest_episode), LONGEST_EPISODE)
        score = self._evaluate(
            parameters, self._episodes(self._look_steps, 5, 100), [seed, LOOKS], cap
        )
        verdict.episode_length = float(score.lengths.mean())
        cost = float(score.lengths.sum())
        discounted = float(score.discounted.mean())
        if verdict.champion_return is None or discounted >= verdict.champion_return:
            self.champion, verdict.champion_step = parameters, steps
            verdict.champion_return = discounted
        self._note_progress(score, steps)
        if self.threshold is not None and holds(score, self.threshold, 0, 1):
            cost += self._confirm(parameters, self.threshold, steps) / 3
        near = self.threshold is not None and (
            self.threshold - score.mean <= 0.1 * (self.threshold - (verdict.worst or 0))
        )
        verdict.next_look = steps + self._gap(steps, cost, near)
        return score

    def _confirm(self, parameters: Parameters, threshold: float, steps: int) -> int:
        """Play new episodes until the margin is enough or cannot become so; return the cost."""
        scores: list[Score] = []
        least = LEAST_CONFIRMING // (2 if self.verdict.episode_length > LONG_EPISODE else 1)
        batch = max(self._evaluate.wave, least // 2)
        most = 10 * batch
        for played in range(batch, most + 1, batch):
            seed = [self._config.seed, CONFIRMATIONS, steps, played]
            scores.append(self._evaluate(parameters, batch, seed, self._cap))
            score = joined(scores)
            if not holds(score, threshold, CONFIDENCE, most):
                break
            # A small sample may hold none of a policy's rare failures, so it must clear more.
            confidence = CONFIDENCE * (1 if played >= most // 2 else 2)
            if played >= least and holds(score, threshold, confidence, played):
                self.verdict.solved = True
                break
        return int(score.lengths.sum())

    @property
    def _cap(self) -> int:
        return self._time_limit or LONGEST_EPISODE

    def _note_progress(self, score: Score, steps: int) -> None:
        """Progress is a better return, or values still on their way to what they should be."""
        verdict = self.verdict
        verdict.worst = score.mean if verdict.worst is None else min(verdict.worst, score.mean)
        # Looks share their first episodes, so those can be compared in pairs.
        pairs = zip(score.returns, verdict.mark or score.returns, strict=False)
        gains = np.array([now - then for now, then in pairs])
        noise = max(1.5 * standard_error(gains), 0.003 * (score.mean - verdict.worst))
        if verdict.mark is None or gains.mean() > noise:
            verdict.mark, verdict.marked_step = score.returns.tolist(), steps
        value = float(score.predicted.mean())
        if abs(value) > 1.25 * verdict.marked_value and math.isfinite(value):
            verdict.marked_value = abs(value)
            verdict.marked_step = max(verdict.marked_step, steps // 2)

    @property
    def patience_ends(self) -> int:
        """The step by which progress must next be made.

        The wait grows with the run, and is longer where a threshold is unmet.
        """
        marked = self.verdict.marked_step
        enough = max(PATIENCE_PER_EXPLORATION * (self._config.epsilon_steps or 0), 2 * marked // 3)
        enough = max(enough, CURIOUS_PATIENCE if self._config.curiosity else 0)
        return (
            self._config.warmup
            + marked
            + max(enough, LEAST_PATIENCE) * (1 if self.threshold is None else 3)
        )

    def choose(self, latest: Parameters, steps: int) -> tuple[Parameters, int]:
        """The parameters to return, and the step that they are from."""
        verdict = self.verdict
        if self.champion is None or verdict.solved or verdict.champion_step == steps:
            return latest, steps
        cap = self._time_limit or min(math.ceil(4 * verdict.episode_length) + 500, LONGEST_EPISODE)
        trial = (
            self._episodes(4 * self._look_steps, 10, 200),
            [self._config.seed, COMPARISON],
            cap,
        )
        if is_better(self._evaluate(self.champion, *trial), self._evaluate(latest, *trial)):
            return self.champion, verdict.champion_step
        return latest, steps

    def final_score(self, evaluate: Evaluator, parameters: Parameters, steps: int) -> Score:
        """On 100 fresh episodes, or as few as 10 where they are long beside the training."""
        seed = [self._config.seed, FINAL_SCORE]
        first = evaluate(parameters, 10, [*seed, 0], self._cap)
        affordable = max(4 * LOOK_STEPS, min(steps / 10, 50_000)) / first.lengths.mean()
        more = min(int(affordable), FRESH_EPISODES) - 10
        if more < 1:
            return first
        return joined([first, evaluate(parameters, more, [*seed, 1], self._cap)])
