"""Evaluates as training goes: is the task solved, has progress ended, and which agent is best?

Everything here is counted in steps, never in seconds, so that a seed repeats its run.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from qwell.config import Config
from qwell.evaluation.episodes import LONGEST_EPISODE, Evaluator
from qwell.score import ENOUGH_EVENTS, UNSEEN_EVENTS, Score, Tail, joined, standard_error
from qwell.types import Parameters

# Separate streams of episodes, so that no decision is checked on the episodes that made it.
LOOKS, CONFIRMATIONS, COMPARISON, FINAL_SCORE = range(1, 5)

FRESH_EPISODES = 100  # the size of the test that a confirmed threshold should pass
CONFIDENCE = 2.5  # standard errors; above the usual 2, because many looks are taken
LEAST_CONFIRMING = 40
LEAST_GAIN = 0.01  # of the return; any less is not worth values that have had less training
LOOK_STEPS = 2500  # what one look should cost
LEAST_COMPARING = 5  # episodes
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


def unseen_loss(tails: Sequence[Tail], episodes: int) -> float:
    """What a rare loss may take from the mean of too few episodes to have shown it."""
    missed = (tail for tail in tails if not tail.is_covered_by(episodes))
    return max([0.0, *(-UNSEEN_EVENTS * tail.size / episodes for tail in missed)])


def is_better(earlier: Score, latest: Score, tails: Sequence[Tail] = ()) -> bool:
    """Whether an earlier agent beats the latest on the same episodes, beyond doubt.

    A gain must show in the discounted return: without it the agent has only ignored γ.
    """
    plain, discounted = earlier.returns - latest.returns, earlier.discounted - latest.discounted
    if discounted.mean() <= 0 or plain.mean() < 0:
        return False
    # Luck may have kept a rare loss from the one, or a rare gain from the other.
    unseen = sum(abs(tail.allowance(len(plain))) for tail in tails)
    return any(
        gain.mean() - unseen
        > max(CONFIDENCE * standard_error(gain), LEAST_GAIN * abs(level.mean()))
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
        self.allowance = math.inf  # the steps that a simulator may be asked for beside training's
        self.tails: Sequence[Tail] = ()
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

    def _episodes(self, steps: float, least: int, most: int, share: float) -> int:
        """So many as fit in `steps`, but in no more than a share of the allowance."""
        length = self.verdict.episode_length
        wanted = min(max(steps / length, least), most, max(share * self.allowance // length, 1))
        return math.ceil(wanted / self._evaluate.wave) * self._evaluate.wave

    def look(self, parameters: Parameters, steps: int, longest_episode: int) -> Score:
        verdict, seed = self.verdict, self._config.seed
        # A short cap keeps looks cheap while a policy may still never end its episodes.
        cap = self._time_limit or min(max(500, 2 * longest_episode), LONGEST_EPISODE)
        share = 0.05
        if self._config.evaluate_every:
            share = 0.25 * self._config.evaluate_every / (self._config.steps or steps)
        episodes = self._episodes(LOOK_STEPS, 5, 100, share)
        score = self._evaluate(parameters, episodes, [seed, LOOKS], cap)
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
        if least * self.verdict.episode_length > self.allowance:  # finishing the run costs less
            return 0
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
                score = self._with_rare_losses(score, parameters, threshold, steps)
                played = len(score.returns)
                needed = threshold + unseen_loss(self.tails, played)
                self.verdict.solved = holds(score, needed, CONFIDENCE, played)
                break
        return int(score.lengths.sum())

    def _with_rare_losses(
        self, score: Score, parameters: Parameters, threshold: float, steps: int
    ) -> Score:
        """Add enough episodes to show a rare loss that could matter, if they cost little enough."""
        played = len(score.returns)
        if holds(score, threshold + unseen_loss(self.tails, played), CONFIDENCE, played):
            return score
        loss, margin = min(self.tails), max(score.mean - threshold, 1e-30)
        needed = math.ceil(min(ENOUGH_EVENTS / loss.rate, -2 * UNSEEN_EVENTS * loss.size / margin))
        if needed * score.lengths.mean() > min(steps, self.allowance / 3):
            return score
        seed = [self._config.seed, CONFIRMATIONS, steps]
        return joined([score, self._evaluate(parameters, needed, seed, self._cap)])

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
        if (episodes := self._episodes(4 * LOOK_STEPS, 10, 200, 0.1)) < LEAST_COMPARING:
            return latest, steps
        trial = (episodes, [self._config.seed, COMPARISON], cap)
        earlier = self._evaluate(self.champion, *trial)
        if is_better(earlier, self._evaluate(latest, *trial), self.tails):
            return self.champion, verdict.champion_step
        return latest, steps
