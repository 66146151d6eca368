"""What to make of an agent, in one sentence."""

from typing import NamedTuple

from qwell.report.diagnosis import ENOUGH_EPISODES, NOTES, clearly_ahead
from qwell.report.evidence import Evidence
from qwell.report.pages import number
from qwell.score import Standing

GRAVE = {  # the gravest first
    "reward-hacking": "The agent has probably found a loophole in the reward.",
    "shared-state": "Its copies disturbed each other, so treat this agent and its score with care.",
    "divergence": "The values diverged in training, so treat this agent with care.",
}
POOR = {
    "no-better-than-random": "The agent does no better than random play.",
    "collapse": "Training collapsed after a peak.",
}


class Verdict(NamedTuple):
    tone: str  # good, mixed or bad
    sentence: str


def verdict(evidence: Evidence) -> Verdict:
    kinds = {finding.kind for finding in evidence.findings} - NOTES
    score, baselines, threshold = evidence.score, evidence.baselines, evidence.threshold
    for kind in (kind for kind in GRAVE if kind in kinds):
        return Verdict("bad", GRAVE[kind])
    if score and (ahead := clearly_ahead(score, baselines)):
        means = f"{number(score.mean)} against {number(ahead.mean)}"
        return Verdict("bad", f"The agent does worse than {ahead.label}: {means}.")
    for kind in (kind for kind in POOR if kind in kinds):
        return Verdict("bad", POOR[kind])
    if score is None:
        if evidence.estimate:
            return Verdict("mixed", "The agent was fitted to a log, and has not been tried.")
        return Verdict("mixed", "The agent has not been scored.")

    tone, ending = ("mixed", ", but see the findings.") if kinds else ("good", ".")
    if threshold is not None and score.mean >= threshold:
        reach = "reaches" if score.low >= threshold else "probably reaches"
        return Verdict(
            tone, f"The agent {reach} the task's threshold of {number(threshold)}{ending}"
        )
    if evidence.optimal:
        optimal = "By the task's own model, every action watched was optimal for this γ"
        return Verdict(tone, optimal + ending)
    if doubt := _doubt(score, baselines):
        return Verdict("mixed", doubt)
    if evidence.untried:
        untried = f"{len(evidence.untried)} of the simple policies"
        return Verdict("mixed", f"The budget left {untried} untried. `qwell report` plays them.")
    beats = "The agent beats every simple policy tried"
    if threshold is not None:
        return Verdict(
            "mixed", f"{beats}, but falls short of the threshold of {number(threshold)}."
        )
    return Verdict(tone, beats + ending)


def _doubt(score: Standing, baselines: list[Standing]) -> str | None:
    """Why the agent cannot be said to beat them all."""
    if not baselines:
        return "The agent was scored, but not compared with simpler policies."
    unbeaten = [each for each in baselines if each.lead is None or each.lead[1] <= 0]
    if not unbeaten:
        return None
    best = max(unbeaten, key=lambda each: each.mean)
    if best.mean >= score.mean and best.lead and all(map(score.earns_sooner, unbeaten)):
        return f"The agent earns sooner than {best.label}, as γ asks, and about as much in all."
    exact = best.lead and best.lead[1] == best.lead[2]
    if best.lead is None or (best.episodes < ENOUGH_EPISODES and not exact):
        return (
            f"Too little was played to compare the agent with {best.label}. "
            "`qwell report` plays more."
        )
    rare = f", allowing for a rare reward of {number(score.rare_reward)}" * bool(score.rare_reward)
    return f"The agent is not clearly better than {best.label}{rare}."
