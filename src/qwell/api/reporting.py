"""Write the report of runs that already exist."""

import dataclasses
import math
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Unpack

from qwell.agent import Agent, load
from qwell.api.evaluation import UserPolicy, is_scored_task, rule_from, task_for
from qwell.config import FIELDS, UNRECORDED, checked, without_unused
from qwell.config.keywords import EnvSource, PathLike, Settings
from qwell.engine import finishing as concluding
from qwell.envs import sources
from qwell.errors import InputError
from qwell.evaluation.final import FIRST_EPISODES, FinalEvaluation, Rule
from qwell.evaluation.significance import FRESH_EPISODES
from qwell.report.evidence import REPORT_FILE, RunResults
from qwell.report.pages import destination
from qwell.report.run_page import Run, write_runs
from qwell.score import ScoreSummary
from qwell.storage import tensors
from qwell.storage.run_folder import AGENT_FILE, CONFIG_FILE, STUDY_FILE, read_metrics
from qwell.storage.settings_file import read_settings
from qwell.studies.folder import read_study
from qwell.studies.study import Study

BASELINE_STEPS = 60_000  # and twice as many if that decides nothing
SCORE_STEPS = 20_000
ENV_SETTINGS = {"env_args", "max_episode_steps", "goal", "opponent"}
CODE = {"algo", "network", "features"}
USED = ENV_SETTINGS | CODE | {"seed"}
TRAINING_FINDINGS = ("divergence", "thin-coverage")  # playing the agent cannot find these again


def _folders(path: Path) -> list[Path]:
    if path.is_file() or (path / CONFIG_FILE).is_file() or (path / AGENT_FILE).is_file():
        return [path]
    if seeds := sorted(path.glob("seed-*/"), key=lambda each: (len(each.name), each.name)):
        return seeds
    raise InputError(f"{path} is not a run folder or an agent file. Name one that Qwell wrote.")


def _read_run(path: Path) -> tuple[Run, Path]:
    """The run as it was stored, and the path of its agent's file."""
    file = path if path.is_file() else path / AGENT_FILE
    history = read_metrics(path)  # a lone agent file has no metrics and no evidence
    evidence = RunResults.read(path)
    if (path / CONFIG_FILE).is_file():
        settings = read_settings(path / CONFIG_FILE)
    else:
        origin = tensors.read(file, "agent")[1]["origin"]
        settings = {name: value for name, value in origin.items() if value is not None}
    if not all(isinstance(row.get("step"), int) for row in history):
        raise InputError(f"The log in {path} has a row with no step. Restore it from a copy.")
    evidence.steps = evidence.steps or (history[-1]["step"] if history else 0)
    return Run(path.resolve().name, settings, history, evidence), file


def _obstacle(file: Path, env: EnvSource, given: dict[str, Any]) -> str | None:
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
    if missing := record["q"]["code"].keys() - given.keys():
        name = min(missing)
        return f"The agent has its own {name}. Give it with --{name} to see the agent play."
    return None


def _evaluate_again(
    run: Run, agent: Agent, env: EnvSource, rule: UserPolicy | None, given: dict[str, Any]
) -> Run:
    """The run with fresh measurements. What only training could know is kept."""
    evidence = run.evidence
    env_settings = {name: given.get(name) for name in ENV_SETTINGS}
    if not sources.is_matrix(str(agent.origin.env)):
        env_settings["goal"] = env_settings["goal"] or run.settings.get("goal")
    agent.history = run.history
    agent.chosen_step = evidence.chosen_step
    agent.stop_reason = evidence.stop_reason
    agent.attempts = evidence.attempts
    agent.on_twin = evidence.on_twin
    agent.estimate = evidence.from_log
    agent.findings = [each for each in evidence.findings if each.kind in TRAINING_FINDINGS]
    with ExitStack() as stack:
        life_loss = {"life_loss": run.settings.get("life_loss")}
        task = stack.enter_context(task_for(agent, env, env_settings | life_loss))
        if agent.origin.env and not is_scored_task(task, agent.origin):
            evidence.scored_on = task.description
            evidence.score = None
            agent.stop_reason = None
        # A rule sees the environment's own observations, and not the agent's features or images.
        rule_task = task
        if rule and (task.layout.observations.function or task.layout.observations.picture_size):
            rule_task = stack.enter_context(task_for(agent, env, env_settings, plain=True))
        seed = given.get("seed", run.settings.get("seed", 0))
        allowance = agent.steps if run.settings.get("sample_efficient") else math.inf
        evaluation = FinalEvaluation(
            task, agent, seed=seed, allowance=allowance, is_held_out=bool(evidence.scored_on)
        )
        if agent.origin.game and agent.origin.game.is_self_play:
            from qwell.evaluation.matches import evaluation_again

            evaluation = evaluation_again(task, agent, seed, rule, "opponent" in given)
        else:
            _play(evaluation, evidence.score, Rule(rule, rule_task) if rule else None)
        concluding.assess(evaluation, evidence)
        concluding.add_figures(evaluation, evidence)
        settings = {"env": task.name} | run.settings | checked({"goal": task.layout.goal})
        return run._replace(settings=settings)


def _play(evaluation: FinalEvaluation, stored: ScoreSummary | None, rule: Rule | None) -> None:
    """Play the run's own episodes again, so that its score stays; add more only if too few."""
    if stored and not stored.is_from_training:
        evaluation.extend_score(stored.episodes)
    else:
        evaluation.play_agent(SCORE_STEPS)
    evaluation.play_baselines(BASELINE_STEPS, 2 * BASELINE_STEPS, rule)
    score = evaluation.score
    affordable = min(int(BASELINE_STEPS / score.lengths.mean()), FRESH_EPISODES)
    if evaluation.allowance < math.inf:
        return
    if not evaluation.is_decided and len(score.returns) < min(FIRST_EPISODES, affordable):
        evaluation.extend_score(affordable)
        evaluation.play_baselines(BASELINE_STEPS, 3 * BASELINE_STEPS, rule)


def _refreshed(
    run: Run, file: Path, env: EnvSource, rule: UserPolicy | None, given: dict[str, Any]
) -> Run:
    """The run evaluated again if that is possible, or else as stored, with a note of why not."""
    obstacle = _obstacle(file, env, given)
    if obstacle is None and env is None and run.settings.get("sample_efficient"):
        obstacle = "This run's steps are costly, so it is played only if you give --env."
    if obstacle is None:
        agent = load(file, **{name: given.get(name) for name in CODE})
        try:
            return _evaluate_again(run, agent, env, rule, given)
        except InputError as error:  # such as a package that this machine lacks
            if env is not None:
                raise
            obstacle = str(error)
    if rule or given.keys() & ENV_SETTINGS:  # the user asked for something that needs play
        raise InputError(obstacle)
    return run._replace(note=obstacle)


@dataclasses.dataclass(frozen=True)
class Report:
    file: Path
    runs: list[Run]
    study: Study | None = None


def write_report(
    *runs: PathLike,
    to: PathLike | None = None,
    env: EnvSource = None,
    rule: UserPolicy | str | None = None,
    **settings: Unpack[Settings],
) -> Report:
    """Write one page for some runs, playing each agent again unless that needs unnamed code.

    Args:
        *runs: Run folders or agent files, or the folder of one study.
        to: The page. By default it is report.html, in the run's folder if there is only one.
        env: The environment again, where it is your own code.
        rule: A function from an observation to an action, or `file.py:Name`, to compare with.
        **settings: `env_args`, `max_episode_steps`, `goal`, `seed`, `opponent`, `algo`,
            `network` and `features`.

    Returns:
        A result whose `file` is the page.
    """
    given = without_unused(checked(settings), FIELDS.keys() - USED, "a report")
    paths = [Path(run) for run in runs]
    if not paths:
        raise InputError("No run is named. Give a run's folder.")
    home = paths[0] if len(paths) == 1 and paths[0].is_dir() else Path()
    if len(paths) == 1 and (paths[0] / STUDY_FILE).is_file():
        for name, value in (given | {"env": env, "rule": rule}).items():
            if value is not None:
                raise InputError(f"{name} does not apply to a study. Name one of its runs instead.")
        page = destination(to or home / REPORT_FILE, ".html", ".htm")
        study = read_study(paths[0])
        study.write(page)
        return Report(page, [], study)
    stored = [_read_run(folder) for path in paths for folder in _folders(path)]
    if len({run.name for run, _ in stored}) < len(stored):  # tell equal names apart by their parent
        stored = [
            (run._replace(name=f"{file.resolve().parents[1].name}/{run.name}"), file)
            for run, file in stored
        ]
    page = destination(to or home / REPORT_FILE, ".html", ".htm")
    policy = None if rule is None else rule_from(rule)
    shown = [_refreshed(run, file, env, policy, given) for run, file in stored]
    write_runs(shown, page)
    return Report(page, shown)
