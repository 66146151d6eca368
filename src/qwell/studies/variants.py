"""A study's variants: as the user writes them, or an algorithm without each of its parts."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from qwell.config import FIELDS, Config, is_code, parse_literal
from qwell.errors import InputError

Variants = dict[str, dict[str, Any]]

# A part is off at False, or at its base value, unless it is here.
OFF = {"trace_decay": 0.0}


def ablations(config: Config) -> Variants:
    """In a variant, None takes back a setting that the user gave."""
    variants: Variants = {}
    bases = Config()
    for name in sorted(FIELDS, key=lambda name: name != "replay"):
        field, value, base = FIELDS[name], getattr(config, name), getattr(bases, name)
        off = OFF.get(name, False if base is True else base)
        if field.metadata["code"] and is_code(name, value):
            variants[f"built-in {name}"] = {name: None}
        elif field.metadata["part"] and config.uses(name) and value not in (off, None):
            variants[f"no {field.metadata['part']}"] = {name: off}
    if not variants:
        raise InputError(f"{config.algo} has no part to switch off. Use `qwell compare` instead.")
    if config.recurrent and config.convolutions != "none":  # whose defaults would change with it
        pinned = ("picture_size", "convolutions", "hidden", "life_loss")
        variants["no memory"] |= {k: v for k in pinned if (v := getattr(config, k)) is not None}
    if variants.keys() == {"no replay", "no target network"}:
        variants["neither"] = variants["no replay"] | variants["no target network"]
    return {config.algo: {}} | variants


def parse_variants(texts: Sequence[str]) -> Variants:
    """From `dqn`, `dqn,n_step=3`, `loss=huber` or `mine.toml`, which goes by its stem if it can."""
    stems = [Path(text).stem for text in set(texts)]
    variants: Variants = {}
    for text in texts:
        first, *terms = re.split(r",\s*(?=[\w-]+\s*=)", text)
        settings = {}
        if first.lower().endswith(".toml") and "=" not in first:
            settings["config"] = first
        else:
            terms.insert(0, first if "=" in first else f"algo={first}")
        for name, _, value in (term.partition("=") for term in terms):
            settings[name.strip().replace("-", "_")] = parse_literal(value.strip())
        is_short = not terms and stems.count(Path(text).stem) == 1
        variants[Path(text).stem if is_short else text] = settings
    return variants
