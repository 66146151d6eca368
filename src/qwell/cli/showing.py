"""The commands that look at an agent or an environment."""

import dataclasses
from argparse import Namespace
from typing import Any

import qwell
from qwell.cli.flags import environment_and_settings, loaded, settings_in
from qwell.cli.outcome import Outcome, findings_of
from qwell.envs.builtin import BUILT_IN
from qwell.presets import PRESETS


def run_eval(arguments: Namespace) -> Outcome:
    from qwell.api.evaluation import evaluate_rule

    agent, settings = loaded(arguments)
    theirs = arguments.rule and evaluate_rule(arguments.rule, agent, **settings)
    score = qwell.evaluate(agent, record=arguments.record, **settings)
    data, lines = score.as_json(), [f"Mean return: {score}"]
    if theirs:
        lead = score.lead_over(theirs)
        data |= {"rule": theirs.as_json(), "lead": lead.mean, "lead_interval": lead.interval}
        lines += [f"Your rule: {theirs}", f"The agent's lead, on the same episodes: {lead}"]
    return Outcome(data, "\n".join(lines))


def run_check(arguments: Namespace) -> Outcome:
    result = qwell.check(arguments.source, **settings_in(arguments))
    return Outcome(result.as_json(), str(result), 0 if result.ok else 2)


def run_export(arguments: Namespace) -> Outcome:
    from qwell.api.exporting import onnx_input_types, onnx_inputs

    data: dict[str, Any] = {"file": arguments.to}
    if not arguments.to.lower().endswith(".onnx"):
        qwell.export(
            loaded(arguments)[0] if settings_in(arguments) else arguments.run, arguments.to
        )
        return Outcome(data, f"Wrote {arguments.to}.")
    qwell.export(agent := loaded(arguments)[0], arguments.to)
    data["inputs"] = onnx_inputs(agent)
    data["input_types"] = types = onnx_input_types(agent)
    shapes = (
        f"  {name}: [{', '.join(['batch', *map(str, shape)])}], {types[name]}"
        for name, shape in data["inputs"].items()
    )
    return Outcome(data, "\n".join([f"Wrote {arguments.to}. Its inputs:", *shapes]))


def _listing(title: str, entries: dict[str, str]) -> str:
    width = max(map(len, entries))
    return "\n".join([title, *(f"  {name:{width}}  {text}" for name, text in entries.items())])


def run_list(arguments: Namespace) -> Outcome:
    algorithms = {name: preset.summary for name, preset in PRESETS.items()}
    environments = {f"qwell/{name}-v0": summary for name, (*_, summary) in BUILT_IN.items()}
    text = [
        _listing("Algorithms (--algo)", algorithms),
        _listing("Built-in environments", environments),
    ]
    return Outcome({"algorithms": algorithms, "environments": environments}, "\n\n".join(text))


def run_report(arguments: Namespace) -> Outcome:
    from qwell.report.verdict import verdict

    settings = settings_in(arguments)
    report = qwell.write_report(*arguments.runs, to=arguments.to, rule=arguments.rule, **settings)
    runs, lines = [], [f"{report.study}\n"] if report.study else []
    for run in report.runs:
        evidence, said = run.evidence, verdict(run.evidence).sentence
        runs.append(
            {
                "name": run.name,
                "verdict": said,
                "mean_return": evidence.score and evidence.score.mean,
                "baselines": [dataclasses.asdict(each) for each in evidence.standings],
                "scored_on": evidence.scored_on or None,
                "findings": findings_of(evidence.findings),
                "note": run.note,
            }
        )
        lines += [f"{run.name}: {said} {run.note}".strip(), *map(str, evidence.findings)]
        lines += [f"  Scored on {evidence.scored_on}."] if evidence.scored_on else []
        lines += [f"  {each.name}: {each}" for each in evidence.standings]
    lines.append(f"Wrote {report.file}.")
    data = report.study.as_json() if report.study else {}
    return Outcome(data | {"file": str(report.file), "runs": runs}, "\n".join(lines))


def run_watch(arguments: Namespace) -> Outcome:
    agent, settings = loaded(arguments)
    score = qwell.watch(agent, to=arguments.to, **settings)
    if score is None:
        return Outcome({"file": None}, "The window was closed.")
    lines = [f"Returns: {', '.join(f'{each:.5g}' for each in score.returns)}"]
    lines += [f"Wrote {arguments.to}."] if arguments.to else []
    return Outcome(score.as_json() | {"file": arguments.to}, "\n".join(lines))


def run_trace(arguments: Namespace) -> Outcome:
    env, settings = environment_and_settings(arguments)
    data = qwell.trace(env, to=arguments.to, **settings)
    text = f"Wrote {len(data['steps'])} steps to {arguments.to}."
    return Outcome(data | {"file": arguments.to}, text)
