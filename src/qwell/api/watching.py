"""Watch an agent play."""

import contextlib
import os
from typing import Any

from qwell.agent import Agent, load
from qwell.api.evaluation import task_for
from qwell.config import checked
from qwell.loops.evaluate import episode_seeds
from qwell.report import clips, screens
from qwell.report.arena import Arena
from qwell.report.pages import destination
from qwell.score import Score


def watch(
    agent: Agent | str | os.PathLike[str],
    env: Any = None,
    *,
    to: str | os.PathLike[str] | None = None,
    episodes: int = 1,
    seed: int = 0,
    env_args: dict[str, Any] | None = None,
    max_episode_steps: int | None = None,
) -> Score | None:
    """Play greedy episodes with the Q-values beside the picture.

    Args:
        agent: An agent, or the path of one.
        env: As for `evaluate`, like `seed` and the rest.
        to: A .gif or .mp4 file. Without it, a window opens.
        episodes: How many. One that has no time limit is capped at 1,000 steps.

    Returns:
        Their score, or None if the window was closed first.
    """
    given = checked({"episodes": episodes, "seed": seed})
    path = None if to is None else destination(to, ".gif", ".mp4")
    player = agent if isinstance(agent, Agent) else load(agent)
    with task_for(
        player, env, {"env_args": env_args, "max_episode_steps": max_episode_steps}
    ) as task:
        arena, rate = Arena(task, player), clips.frame_rate(task)
        if path is None:
            output = screens.window(f"Qwell: {task.name}", rate)
        else:
            output = (screens.gif if path.suffix.lower() == ".gif" else screens.mp4)(path, rate)
        with contextlib.suppress(screens.WindowClosed), output as screen:
            seeds = episode_seeds(given["seed"], given["episodes"])
            return clips.perform(arena, seeds, screen, arena.cap)
    return None
