"""A run in progress: it advances a chunk at a time, and in the end gives an agent."""

import dataclasses
import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import jax
import numpy as np

from qwell.agent import Agent, Origin
from qwell.config import Config
from qwell.envs.layout.rows import VectorEnv
from qwell.envs.task import Task
from qwell.errors import InputError, RunError
from qwell.evaluation.collect import sample_of
from qwell.evaluation.episodes import LONGEST_EPISODE, CompiledEvaluator, Evaluator, HostEvaluator
from qwell.findings import Finding
from qwell.learners.build import build_learner
from qwell.learners.counting import Counts, Planner
from qwell.loops import schedule
from qwell.loops.centring import centre
from qwell.loops.chunk import Chunk, Loop, Pulse, example_round
from qwell.loops.compiled import CompiledLoop
from qwell.loops.host import HostLoop
from qwell.loops.judge import Judge
from qwell.loops.tails import RewardSummary
from qwell.loops.tally import Unfinished, tally
from qwell.score import Tail
from qwell.system import runtime
from qwell.types import Array, Parameters, Plan

CHUNK_STEPS = 2000
QUICK_CHUNK_STEPS = 20_000  # for a compiled table, which would finish 2,000 in the time of a call
LEAST_ROUNDS = 8  # of a compiled chunk, where rounds are long
OVERLAPPED_ROUNDS = 16  # a chunk's first and last rounds overlap with nothing
LEAST_CHUNKS = 25  # so that a short run still has a curve
COOLING_STEPS, COOLING_SHARE = 40_000, 0.2  # and this share of the steps that came before
UNREWARDED_PATIENCE = 800_000
EVALUATION_COPIES = 20


@dataclass
class Record:
    """The small facts of a run so far."""

    clock: schedule.Clock = field(default_factory=schedule.Clock)
    longest_episode: int = 0
    divergence: Finding | None = None
    broken: bool = False  # the loss is no longer a number
    rewards: RewardSummary = field(default_factory=RewardSummary)
    last_restart: tuple[int, int] = (0, 0)  # the steps and the episodes by then


def _cooled(steps: int) -> int:
    """When a run ends whose progress ended at `steps`: the learning rate first falls to nothing."""
    return math.ceil(steps * (1 + COOLING_SHARE)) + COOLING_STEPS


class Training:
    def __init__(self, task: Task, config: Config, started: bool = True) -> None:
        runtime.configure()
        self.task, self.config, self.record = task, config, Record()
        self.evaluation = task.held_out or task
        self._is_exclusive = task.is_exclusive
        if config.envs == 1:
            task.keep_to_one()
        self.rng = np.random.default_rng(config.seed)
        if started:
            centre(task, config.seed)
        layout, compiled = task.layout, None if config.actors else task.compiled(config.twin)
        self.on_twin = compiled is not None and not task.jax_env
        quick = config.learner != "network" and compiled
        chunk_steps = QUICK_CHUNK_STEPS if quick else CHUNK_STEPS
        self._most_rounds = max(chunk_steps // config.round_steps, LEAST_ROUNDS if compiled else 1)
        if config.overlap or config.actors:
            self._most_rounds = max(self._most_rounds, OVERLAPPED_ROUNDS)

        def sample(needed: bool) -> Array | None:
            if needed and not started:
                raise InputError(
                    "These features need bounds. Give the observation space finite ones."
                )
            return (
                sample_of(task, config.seed).observation
                if needed or (started and not self.on_twin)
                else None
            )

        self.learner = build_learner(config, layout, self._most_rounds, sample)
        self.device = runtime.device_for(self.learner.q, config.envs if compiled else 0)
        self.planner: Planner | None = None
        if config.learner == "counts":
            seen = layout.observations
            counts = Counts(seen.sizes or (), seen.low, layout.actions.count, config.gamma)
            self.planner = Planner(counts, self.device)
        example = example_round(self.learner, layout, config.rollout, config.envs, task.is_vector)
        self.state = jax.device_put(self.learner.initial_state(self.rng, example), self.device)
        self.unfinished = Unfinished.empty(config.envs)
        self.loop: Loop
        if compiled:
            env, limit = jax.device_put(compiled, self.device), task.time_limit
            self.loop = CompiledLoop(
                self.learner, env, config.envs, self._most_rounds, limit, self.device
            )
        elif config.actors:
            from qwell.loops.actors import ActorLoop

            self.loop = ActorLoop(self.learner, task, config.envs, config.actors)
        else:
            copies = task.make_vector_env(config.envs, config.workers, in_step=True)
            self.loop = HostLoop(self.learner, copies, layout, task.is_vector, config.overlap)

        evaluator: Evaluator
        evaluation, q = self.evaluation, self.learner.q
        if compiled and evaluation is task:
            evaluator = CompiledEvaluator(q, env, config.gamma, limit, self.device)
        else:
            evaluator = HostEvaluator(q, self.evaluation_envs, evaluation, config.gamma, layout)
        # With one instance in all, an evaluation cuts the training episode that is under way.
        self._is_borrowed = bool(task.fixed_num_envs and not compiled and not config.actors)
        chunk_steps = self._most_rounds * config.round_steps
        self.judge = Judge(
            config, evaluator, evaluation.threshold, evaluation.time_limit, chunk_steps
        )
        if started:
            self.loop.start(self.rng)

    @cached_property
    def evaluation_envs(self) -> VectorEnv:
        count = EVALUATION_COPIES // (2 if self.config.convolutions != "none" else 1)
        return self.evaluation.make_vector_env(self.evaluation.wave(count), self.config.workers)

    @property
    def budget(self) -> int | None:
        """In steps, if the user set one. One in episodes comes to the steps taken so far."""
        return self.config.steps or (self.clock.steps if self.config.episodes else None)

    @property
    def tails(self) -> tuple[Tail, ...]:
        """Where nothing is left to chance, a large reward comes only to a policy that earns it."""
        model = self.task.model if self.on_twin else None
        return () if model and model.is_deterministic else self.record.rewards.tails()

    @property
    def clock(self) -> schedule.Clock:
        return self.record.clock

    @property
    def last_step(self) -> int | None:
        return self.config.steps or (self.clock.cooling[1] if self.clock.cooling else None)

    @property
    def _patience_ends(self) -> int:
        """A task that has paid nothing yet gets much longer, in case its reward is sparse."""
        clock = self.clock
        if clock.unrewarded == clock.steps > 0:
            return max(self.judge.patience_ends, UNREWARDED_PATIENCE)
        return self.judge.patience_ends + clock.unrewarded

    @property
    def expected_last_step(self) -> int:
        return _cooled(self._patience_ends)

    def reopen(self) -> None:
        """Carry on towards a new budget or threshold, though the run had finished."""
        config, clock = self.config, self.clock
        for name, done in (("steps", clock.steps), ("episodes", clock.episodes)):
            if (total := getattr(config, name)) and total < done:
                raise InputError(
                    f"{name} is the run's total, and it has already had {done:,}. Give more."
                )
        self.judge.verdict.solved, clock.cooling = False, None

    @property
    def stop_reason(self) -> str | None:
        if self.record.broken:
            return "diverged"
        if self.judge.verdict.solved:
            return "threshold"
        if schedule.elapsed(self.config, self.clock, self.clock.steps) >= 1:
            return "no-progress" if self.clock.cooling else "budget"
        return None

    def _rounds(self) -> int:
        config, clock = self.config, self.clock
        steps = float(self._most_rounds * config.round_steps)
        if self.last_step:
            steps = min(steps, self.last_step / LEAST_CHUNKS, self.last_step - clock.steps)
        if config.evaluate_every:
            steps = min(steps, self.judge.verdict.next_look - clock.steps)
        # What goes by episodes is planned a chunk ahead, so chunks must span few of them.
        length = max(clock.steps / (clock.episodes + config.envs), 1)
        if config.episodes:
            left = config.episodes - clock.episodes
            steps = min(steps, length * min(config.episodes / LEAST_CHUNKS, left / 2))
        if config.epsilon_schedule == "per-episode" and config.epsilon_factor < 1:
            steps = min(steps, length * 0.02 / (1 - config.epsilon_factor))
        return max(math.ceil(steps / config.round_steps), 1)

    def plan(self, rounds: int) -> Plan:
        return schedule.make_plan(self.config, self.learner, self.clock, rounds, self.rng)

    def advance(self, pulse: Pulse) -> dict[str, Any]:
        """Train for a chunk, evaluate if that is due, and return a row for the log."""
        clock = self.clock
        plan = self.plan(self._rounds())
        self.state, chunk = self.loop.advance(self.state, plan, clock.steps, self.rng, pulse)
        row = self.account(plan, chunk)
        last = self.stop_reason is not None and self.config.evaluate_every != 0
        if not self.record.broken and (last or self._is_look_due()):
            row |= self._look()
        return row

    def _is_look_due(self) -> bool:
        """A borrowed instance first finishes an episode, or training might never see one end."""
        (steps, episodes), clock = self.record.last_restart, self.clock
        waiting = clock.episodes == episodes and clock.steps - steps < LONGEST_EPISODE
        return self.judge.is_due(clock.steps) and not (self._is_borrowed and waiting)

    def account(self, plan: Plan, chunk: Chunk) -> dict[str, Any]:
        clock, record, rounds = self.clock, self.record, len(chunk.stats)
        self.unfinished, finished = tally(self.unfinished, chunk)
        if clock.unrewarded == clock.steps and not chunk.reward.any():
            clock.unrewarded += chunk.reward.size
        clock.steps += chunk.reward.size
        clock.episodes += finished.episodes
        record.longest_episode = max(record.longest_episode, finished.longest)
        taken = chunk.reward if chunk.idle is None else chunk.reward[~chunk.idle]
        record.rewards.add(taken, finished.episodes)
        row: dict[str, Any] = {"step": clock.steps, "episodes": clock.episodes}
        row["epsilon"] = float(plan.epsilon[rounds - 1])
        if finished.episodes:
            row["return"] = finished.total_return / finished.episodes
        if self.planner:
            self.state = self.planner.digest(
                self.state, clock.steps, self.judge.is_due(clock.steps)
            )
            row |= self.planner.gauges()
            if self.config.gamma == 1:  # any less, and counts cannot diverge
                self._watch_for_divergence(*self.planner.extremes())
        elif updates := int(plan.updates[:rounds].sum()):
            totals, gauges = chunk.totals, self.learner.gauges(self.state)
            self._watch_for_divergence(float(totals.largest_value), gauges.pop("largest_reward"))
            record.broken = not np.isfinite(totals).all()
            row["updates"] = int(schedule.updates_by(self.config, clock.steps))
            if isinstance(self.config.optimizer, str):  # the user's own brings its own rate
                row["learning_rate"] = float(plan.learning_rate[rounds - 1])
            row |= {"loss": float(totals.loss) / updates, "value": float(totals.value) / updates}
            row |= gauges
        return row

    def _watch_for_divergence(self, largest_value: float, largest_reward: float) -> None:
        config, record = self.config, self.record
        longest = max(record.longest_episode, int(self.unfinished.length.max()))
        allowed = largest_reward * (1 / (1 - config.gamma) if config.gamma < 1 else 10 * longest)
        # Values start wherever they were initialised, which is no fault.
        start = 1e-15 if config.normalize else 10.0
        if config.learner == "linear":
            start = 10 * abs(config.initial_value)
        if record.divergence is None and not largest_value <= 3 * allowed + start:
            record.divergence = Finding(
                "divergence",
                f"Values reached {largest_value:.3g} by step {self.clock.steps:,}, but the rewards "
                f"seen allow at most {allowed:.3g}. Lower learning_rate or gamma, or steady the "
                "targets with double, layer_norm or a longer target_every.",
            )

    def _look(self) -> dict[str, Any]:
        clock, judge = self.clock, self.judge
        judge.allowance, judge.tails = self.evaluation.allowance(self.budget), self.tails
        if judge.champion is None and clock.episodes and judge.allowance < math.inf:
            judge.verdict.episode_length = clock.steps / clock.episodes
        score = judge.look(self.parameters(), clock.steps, self.record.longest_episode)
        if self._is_borrowed:
            self.restart_episodes()
            self.record.last_restart = (clock.steps, clock.episodes)
        open_ended = not (self.config.steps or self.config.episodes or clock.cooling)
        if open_ended and clock.steps >= self._patience_ends:
            clock.cooling = (clock.steps, _cooled(clock.steps))
        row = {"eval_return": score.mean, "eval_value": float(score.predicted.mean())}
        row["eval_discounted"] = float(score.discounted.mean())
        if score.mean_goal is not None:
            row["eval_goal"] = score.mean_goal
        return row

    def restart_episodes(self) -> None:
        """After something else has used the environments, or they have been made anew."""
        self.state = self.learner.interrupt(self.state)
        self.unfinished = Unfinished.empty(self.config.envs)
        self.loop.start(self.rng)

    def parameters(self, settle: bool = False) -> Parameters:
        """A copy, since training goes on to overwrite its own."""
        shipped = self.learner.shipped(self.state)
        if self.planner and self.clock.steps:
            shipped = shipped | {"weights": self.planner.table(settle)}
        return {name: np.array(value) for name, value in shipped.items()}

    def agent(self, parameters: Parameters | None = None) -> Agent:
        origin = dataclasses.replace(
            Origin.of(self.config, self.clock.steps),
            tails=self.tails,
            one_instance=self._is_exclusive,
        )
        parameters = (parameters or self.parameters()) | self.task.known_masks
        return Agent(self.learner.q, parameters, self.task.layout, origin)

    def best_agent(self) -> Agent:
        judge, record, steps = self.judge, self.record, self.clock.steps
        judge.allowance, judge.tails = self.evaluation.allowance(self.budget), self.tails
        if not record.broken:
            parameters, chosen_step = judge.choose(self.parameters(settle=True), steps)
        elif judge.champion is not None:
            parameters, chosen_step = judge.champion, judge.verdict.champion_step
        else:
            raise RunError(record.divergence.message if record.divergence else "NaN loss.")
        agent = self.agent(parameters)
        agent.chosen_step = chosen_step
        agent.findings = [record.divergence] if record.divergence else []
        return agent
