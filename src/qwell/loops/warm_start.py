"""Feeds a log to a new run's learner, as if its copies had just played those steps."""

import dataclasses

import jax
import numpy as np

from qwell.envs.layout.rows import Layout
from qwell.errors import InputError
from qwell.loops.schedule import Clock, make_plan
from qwell.loops.training import Training
from qwell.system import programs
from qwell.types import Cue, Trajectory


def feed(training: Training, steps: Trajectory, logged: Layout) -> None:
    start, first_action = logged.observations.start, logged.actions.first
    layout, config = training.task.layout, training.config
    seen, actions = layout.observations, layout.actions
    if steps.observation.shape[1] == seen.whole_width != seen.width:
        now, then = (seen.shrunk(x + start) for x in (steps.observation, steps.next_observation))
        steps, start = steps._replace(observation=now, next_observation=then), np.zeros(seen.width)
    action = steps.action + first_action - actions.first
    if (
        steps.observation.shape[1] != layout.width
        or not 0 <= action.min() <= action.max() < actions.count
    ):
        raise InputError(
            f"The log does not fit the environment, which sees {layout.width} values and acts in "
            f"{actions.space}. Give a log of this environment."
        )
    if layout.masked and (steps.mask is None or steps.mask.shape[1] != actions.count):
        raise InputError("The environment has masks, so the log needs a mask_* column an action.")
    now, then = (
        (x + start - seen.start).astype(np.float32)
        for x in (steps.observation, steps.next_observation)
    )
    if problem := layout.problem(now, None) or layout.problem(then, None):
        raise InputError(f"In the log, {problem[1]}")
    steps = steps._replace(observation=now, next_observation=then, action=action.astype(np.int32))
    if not layout.masked:
        steps = steps._replace(mask=None, next_mask=None)
    if training.planner:
        training.planner.counts.add(steps)
        return
    # Each copy takes one stretch of the log, which wraps round to fill the last round.
    rounds = -(-len(action) // config.round_steps)
    rows = np.arange(rounds * config.round_steps).reshape(config.envs, -1).T % len(action)
    idle = np.zeros(len(action), bool) if training.task.is_vector else None
    steps = steps._replace(idle=idle)
    # Stacks of frames begin anew with each episode, and with each copy's stretch.
    begun = ~np.roll(steps.ended, 1)[rows] & (rows > 0)
    begun[0] = False
    learn = programs.jit(training.learner.learn, donate=0)
    open_ended = dataclasses.replace(config, steps=None, episodes=None, evaluate_every=None)
    for index, block in enumerate(np.split(rows, rounds)):
        clock = Clock(index * config.round_steps)
        plan = jax.tree.map(
            lambda x: x[0], make_plan(open_ended, training.learner, clock, 1, training.rng)
        )
        played = jax.tree.map(lambda x, at=block: x[at], steps)
        if training.learner.cued:
            played = played._replace(cue=Cue(np.split(begun, rounds)[index], None, None, None))
        training.state, _ = learn(training.state, played, plan)
    training.state = training.learner.interrupt(training.state)
