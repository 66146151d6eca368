"""Rewrites the end of reference.md and of settings.md from the source: python docs/generate.py"""

import argparse
import inspect
import itertools
import re
from pathlib import Path

import qwell
from qwell.cli.parser import build_parser
from qwell.config import BASE_VALUES, FIELDS, choices, flag_of

MARKER = "<!-- The rest of this page is written by docs/generate.py, from the source. -->\n"
AGENT_METHODS = ("act", "q_values", "explain", "q_table", "reset", "save")
AGENT_PROPERTIES = ("gamma", "steps", "observation_names", "action_names")
# The pages that explain each group of settings.
PAGES_OF_GROUPS = {
    "run": "[Runs](runs.md), [`seconds`](auto.md#seconds) and [costly steps](few-steps.md)",
    "environment": "[Your own environment](your-environment.md), [Actions](actions.md) and "
    "[Games](games.md)",
    "pictures": "[Pictures and Atari](pictures.md)",
    "memory": "[Memory and deep exploration](memory.md)",
    "deep exploration": "[Memory and deep exploration](memory.md)",
}
USUAL_PAGE = "[Algorithms](algorithms.md)"
PAGES_OF_NAMES = {
    "evaluate": "your-environment.md#your-own-rule",
    "explain": "shipping.md#rules",
    "fit": "logs.md#the-estimate",
    "play": "games.md#playing-against-it",
    "Learner": "your-environment.md#a-program-that-owns-the-loop",
    "agent.act": "shipping.md#many-observations-at-once",
    "agent.explain": "shipping.md#one-decision",
    "agent.reset": "memory.md",
    "agent.save": "formats.md",
    "agent.observation_names": "shipping.md#names",
}


def table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def setting_row(field):
    base = BASE_VALUES[field.name]
    if isinstance(base, tuple):
        base = list(base)
    elif base is None:
        base = "none" if field.metadata["optional"] else ""
    meaning = field.metadata["help"]
    if options := choices(field):
        meaning = f"{', '.join(f'`{each}`' for each in options)}. {meaning}"
    return [
        f"`{field.name}`",
        str(base).lower(),
        meaning,
        ", ".join(field.metadata["only"]) or "all",
        "; ".join(each.text for each in field.metadata["needs"]),
    ]


def settings_sections():
    for group, fields in itertools.groupby(FIELDS.values(), lambda each: each.metadata["group"]):
        yield f"## {group.capitalize()}"
        yield f"See {PAGES_OF_GROUPS.get(group, USUAL_PAGE)}."
        yield table(
            ["name", "base value", "meaning", "learners", "needs"], map(setting_row, fields)
        )


def usage_of(action):
    words = [*action.option_strings, action.metavar or ""]
    return " ".join(words).strip() + ("..." if action.nargs in ("+", "*") else "")


def is_plain_setting(action):
    return action.dest in FIELDS and action.help == FIELDS[action.dest].metadata["help"]


def command_sections():
    (commands,) = (each for each in build_parser()._actions if each.choices)
    for name, command in commands.choices.items():
        yield f"### `qwell {name}`"
        yield f"{command.description[0].upper()}{command.description[1:]}."
        actions = [each for each in command._actions if each.dest not in ("help", "json")]
        actions = [each for each in actions if each.help != argparse.SUPPRESS]
        actions.sort(key=lambda each: bool(each.option_strings))
        if own := [each for each in actions if not is_plain_setting(each)]:
            yield "\n".join(f"- `{usage_of(each)}`: {each.help}" for each in own)
        flags = [f"`{flag_of(each.dest)}`" for each in actions if is_plain_setting(each)]
        if len(flags) > len(FIELDS) / 2:
            yield "It has a flag for each [setting](settings.md) that can act on it."
        elif flags:
            yield f"It also takes the [settings](settings.md) {', '.join(flags)}."


def signature_of(function):
    """Without its annotations, which an editor shows."""
    parameters = [
        each.replace(annotation=each.empty)
        for each in inspect.signature(function).parameters.values()
        if each.name != "self"
    ]
    return inspect.Signature(parameters)


def as_markdown(docstring):
    """A docstring's `Args:` become a list, and its `Returns:` a paragraph."""
    text = re.sub(r"\n {8}", " ", docstring)
    text = re.sub(r"^ {4}(\**\w+): ", r"- `\1`: ", text, flags=re.MULTILINE)
    return (
        text.replace("Args:\n", "").replace("Returns:\n    ", "**Returns.** ").replace("    ", "")
    )


def entry(name, member):
    signature = [f"`{name}{signature_of(member)}`"] if callable(member) else []
    more = [f"See [the manual]({PAGES_OF_NAMES[name]})."] if name in PAGES_OF_NAMES else []
    return "\n\n".join([f"### `{name}`", *signature, as_markdown(inspect.getdoc(member)), *more])


def reference_sections():
    yield "## Commands"
    yield from command_sections()
    yield "## Functions"
    for name in sorted(qwell.__all__, key=lambda name: (name != "train", name)):
        if inspect.isfunction(function := getattr(qwell, name)):
            yield entry(name, function)
    yield "## An agent's methods and properties"
    for name in (*AGENT_METHODS, *AGENT_PROPERTIES):
        yield entry(f"agent.{name}", getattr(qwell.Agent, name))
    yield "## Learning in a loop of your own"
    yield entry("Learner", qwell.Learner)
    for name in ("act", "observe", "agent"):
        yield entry(f"learner.{name}", getattr(qwell.Learner, name))


def pages():
    """Each page's path, and the text that it should have."""
    for name, sections in (
        ("reference.md", reference_sections),
        ("settings.md", settings_sections),
    ):
        path = Path(__file__).with_name(name)
        opening, _ = path.read_text(encoding="utf-8").split(MARKER)
        yield path, f"{opening}{MARKER}\n" + "\n\n".join(sections()) + "\n"


if __name__ == "__main__":
    for path, text in pages():
        path.write_text(text, encoding="utf-8")
