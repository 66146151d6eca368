"""Write the report of runs that already exist."""

import dataclasses
import os
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from qwell.agent import Agent, load
from qwell.api.evaluation import is_scored_task, rule_from, task_for
from qwell.config import UNRECORDED, checked
from qwell.engine import concluding
from qwell.envs import sources
from qwell.errors import InputError
from qwell.evaluation.final import FIRST_EPISODES, FinalEvaluation, Rule
from qwell.loops.judge import FRESH_EPISODES
from qwell.report.evidence import REPORT_FILE, Evidence
from qwell.report.pages import destination
from qwell.report.run_page import Run, write_runs
from qwell.score import Standing
from qwell.storage import tensors
from qwell.storage.run_folder import AGENT_FILE, CONFIG_FILE, STUDY_FILE, read_metrics
from qwell.storage.settings_file import read_settings
from qwell.studies.folder import read_study
from qwell.studies.study import Study

STEPS = 60_000  # that the baselines play, and twice as many where that decides nothing
SCORE_STEPS = 20_000
PLAYING = ("env_args", "max_episode_steps", "goal")
FROM_TRAINING = ("divergence", "thin-coverage")  # findings that playing cannot make again
CODE = ("network", "features")


def _folders(path: Path) -> list[Path]:
    if path.is_file() or (path / CONFIG_FILE).is_file() or (path / AGENT_FILE).is_file():
        return [path]
    if seeds := sorted(path.glob("seed-*/"), key=lambda each: (len(each.name), each.name)):
        return seeds
    raise InputError(f"{path} is not a run folder or an agent file. Name one that Qwell wrote.")


def _stored(path: Path) -> tuple[Run, Path]:
    """The run as its files have it, and its agent's file."""
    if path.is_file():
        file, history, evidence = path, [], Evidence()
    else:
        file, history, evidence = path / AGENT_FILE, read_metrics(path), Evidence.read(path)
    if (path / CONFIG_FILE).is_file():
        settings = read_settings(path / CONFIG_FILE)
    else:
        origin = tensors.read(file, "agent")[1]["origin"]
        settings = {name: value for name, value in origin.items() if value is not None}
    if not all(isinstance(row.get("step"), int) for row in history):
        raise InputError(f"The log in {path} has a row with no step. Restore it from a copy.")
    evidence.steps = evidence.steps or (history[-1]["step"] if history else 0)
    return Run(path.resolve().name, settings, history, evidence), file


def _obstacle(run: Run, file: Path, env: Any, given: dict[str, Any]) -> str | None:
    """Why the agent cannot be played without something more from the user."""
    if not file.is_file():
        return "The run has saved no agent yet."
    record = tensors.read(file, "agent")[1]
    recorded, arguments = record["origin"]["env"], record["origin"]["env_args"]
    if env is None and not recorded:
        return "The run names no environment. Give one with --env to see the agent play."
    if env is None and sources.names_code(str(recorded)):
        return "The environment is code, which Qwell runs only if you name it, with --env."
    if "env_args" not in given and UNRECORDED.search(str(arguments)):
        return "The environment was made with an object. Give --env-args to see the agent play."
    for name in record["q"]["code"].keys() - given.keys():
        return f"The agent has its own {name}. Give it with --{name} to see the agent play."
    return None


def _replay(
    run: Run, agent: Agent, env: Any, rule: Callable[[Any], Any] | None, given: dict[str, Any]
) -> Run:
    """The run with fresh evidence. What only training could know is kept."""
    evidence, playing = run.evidence, {name: given.get(name) for name in PLAYING}
    if not sources.is_matrix(str(agent.origin.env)):
        playing["goal"] = playing["goal"] or run.settings.get("goal")
    agent.history, agent.chosen_step = run.history, evidence.chosen_step
    agent.stop_reason, agent.on_twin = evidence.stop_reason, evidence.on_twin
    agent.findings = [each for each in evidence.findings if each.kind in FROM_TRAINING]
    with ExitStack() as stack:
        lives = {"life_loss": run.settings.get("life_loss")}
        task = stack.enter_context(task_for(agent, env, playing | lives))
        if agent.origin.env and not is_scored_task(task, agent.origin):
            evidence.scored_on, evidence.score, agent.stop_reason = task.description, None, None
        seen, plain = task.layout.observations, task
        if rule and (seen.function or seen.picture_size):  # a rule sees what the environment gives
            plain = stack.enter_context(task_for(agent, env, playing, plain=True))
        evaluation = FinalEvaluation(
            task, agent, seed=given.get("seed", run.settings.get("seed", 0))
        )
        evaluation.is_held_out = bool(evidence.scored_on)
        _play(evaluation, evidence.score, Rule(rule, plain) if rule else None)
        finished = evidence.finished
        concluding.assess(evaluation, evidence)
        evidence.finished = finished
        concluding.illustrate(evaluation, evidence)
        named = {"env": task.name} | run.settings | checked({"goal": task.layout.goal})
        return run._replace(settings=named)


def _play(evaluation: FinalEvaluation, stored: Standing | None, rule: Rule | None) -> None:
    """The run's own episodes again, so that its score stands; more only if they are too few."""
    if stored:
        evaluation.extend_score(stored.episodes)
    else:
        evaluation.score(SCORE_STEPS)
    evaluation.compare(STEPS, 2 * STEPS, rule)
    score = evaluation.extend_score(0)
    affordable = min(int(STEPS / score.lengths.mean()), FRESH_EPISODES)
    if not evaluation.is_decided and len(score.returns) < min(FIRST_EPISODES, affordable):
        evaluation.extend_score(affordable)
        evaluation.compare(STEPS, 3 * STEPS, rule)


@dataclasses.dataclass(frozen=True)
class Report:
    file: Path
    runs: list[Run]
    study: Study | None = None


def write_report(
    *runs: str | os.PathLike[str],
    to: str | os.PathLike[str] | None = None,
    env: Any = None,
    rule: Callable[[Any], Any] | str | None = None,
    **settings: Any,
) -> Report:
    """Write one page for some runs, playing each agent anew where that needs nobody's code.

    Args:
        *runs: Run folders or agent files, or the folder of one study.
        to: The page. By default it is report.html, in the run's folder if there is only one.
        env: The environment again, where it is your own code.
        rule: A function from an observation to an action, or `file.py:Name`, to compare with.
        **settings: `env_args`, `max_episode_steps`, `goal`, `seed`, `network` and `features`.
    """
    given, paths = checked(settings), [Path(run) for run in runs]
    for name in given.keys() - {*PLAYING, *CODE, "seed"}:
        raise InputError(f"{name} does not apply to a report. Leave it out.")
    if not paths:
        raise InputError("No run is named. Give a run's folder.")
    home = paths[0] if len(paths) == 1 and paths[0].is_dir() else Path()
    if len(paths) == 1 and (paths[0] / STUDY_FILE).is_file():
        for name in [*given, *["env"] * (env is not None), *["rule"] * (rule is not None)]:
            raise InputError(f"{name} does not apply to a study. Name one of its runs instead.")
        page = destination(to or home / REPORT_FILE, ".html", ".htm")
        (study := read_study(paths[0])).write(page)
        return Report(page, [], study)
    stored = [_stored(folder) for path in paths for folder in _folders(path)]
    if len({run.name for run, _ in stored}) < len(stored):
        stored = [
            (run._replace(name=f"{file.resolve().parents[1].name}/{run.name}"), file)
            for run, file in stored
        ]
    page = destination(to or home / REPORT_FILE, ".html", ".htm")
    policy = None if rule is None else rule_from(rule)
    shown = []
    for run, file in stored:
        obstacle = _obstacle(run, file, env, given)
        if obstacle is None:
            agent = load(file, **{name: given.get(name) for name in CODE})
            try:
                shown.append(_replay(run, agent, env, policy, given))
                continue
            except InputError as error:  # such as a package that this machine lacks
                if env is not None:
                    raise
                obstacle = str(error)
        if policy or given.keys() & set(PLAYING):
            raise InputError(obstacle)
        shown.append(run._replace(note=obstacle))
    write_runs(shown, page)
    return Report(page, shown)
