"""Runs that fit one fixed set of steps, and so have no checkpoint."""

import dataclasses
import os
from pathlib import Path

import jax
import numpy as np

from qwell.agent import Agent, Origin
from qwell.config import Config
from qwell.envs.layout.rows import Layout
from qwell.envs.task import Task
from qwell.errors import InputError
from qwell.evaluation.collect import random_play, vector_env_for
from qwell.loops.centring import centre
from qwell.loops.tails import RewardSummary
from qwell.offline.methods import Fitted, fit_steps
from qwell.storage.run_folder import AGENT_FILE, RunFolder, require_unused
from qwell.system import runtime
from qwell.types import Trajectory


def fitted_agent(fitted: Fitted, layout: Layout, config: Config, steps: int) -> Agent:
    agent = Agent(fitted.q, fitted.parameters, layout, Origin.of(config, steps))
    agent.history, agent.config, agent.chosen_step = fitted.history, config, steps
    return agent


def write_run(agent: Agent, out: str | os.PathLike[str] | None) -> Agent:
    if out is not None:
        assert agent.config is not None
        with RunFolder(Path(out)) as folder:
            require_unused(folder.path)
            folder.begin(agent.config)
            for row in agent.history:
                folder.log(row)
            agent.save(folder.path / AGENT_FILE)
    return agent


def _as_float32(steps: Trajectory) -> Trajectory:
    return jax.tree.map(lambda x: x.astype(np.float32) if x.dtype == float else x, steps)


def train_on_batch(task: Task, config: Config, out: str | os.PathLike[str] | None) -> Agent:
    """`train` for the batch methods: play at random, and fit once."""
    runtime.configure()
    if not config.steps or config.stop_at is not None:
        raise InputError(
            f"{config.algo} fits one batch, whose size is steps. Give only that budget."
        )
    centre(task, config.seed)
    players = vector_env_for(task, config.steps, config.workers)
    steps = random_play(task, players, config.steps, config.seed, config.hold_actions)
    fitted = fit_steps(config, _as_float32(steps), task.layout, 0)
    fitted.parameters.update(task.known_masks)
    agent = fitted_agent(fitted, task.layout, config, config.steps)
    rewards = RewardSummary()
    rewards.add(steps.reward, int(steps.ended.sum()))
    agent.origin = dataclasses.replace(
        agent.origin, tails=rewards.tails(), one_instance=task.is_exclusive
    )
    return write_run(agent, out)
