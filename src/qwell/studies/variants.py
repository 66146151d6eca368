"""The variants of an ablation: an algorithm, and then itself without each of its parts."""

from typing import Any

from qwell.config import FIELDS, Config, applies
from qwell.errors import InputError

Variants = dict[str, dict[str, Any]]

# Each part's name, and the value of its setting that switches it off.
PARTS: dict[str, tuple[str, Any]] = {
    "replay": ("replay", False),
    "target_network": ("target network", False),
    "double": ("double", False),
    "dueling": ("dueling", False),
    "prioritized": ("priorities", False),
    "noisy": ("noise", False),
    "distribution": ("distribution", "scalar"),
    "n_step": ("multi-step returns", 1),
    "trace_decay": ("λ-returns", 0.0),
    "munchausen": ("Munchausen", False),
    "layer_norm": ("layer norm", False),
    "hold_actions": ("held actions", False),
    "recurrent": ("memory", False),
    "rescale_values": ("value rescaling", False),
    "curiosity": ("curiosity", 0.0),
    "split_values": ("separate values", False),
    "bandit": ("bandit", False),
    "average_over": ("weight averaging", 0),
}


def ablations(config: Config) -> Variants:
    present = {
        name: (label, off)
        for name, (label, off) in PARTS.items()
        if applies(FIELDS[name], config.learner) and getattr(config, name) not in (off, None)
    }
    if not present:
        raise InputError(f"{config.algo} has no part to switch off. Use `qwell compare` instead.")
    variants: Variants = {config.algo: {}}
    variants |= {f"no {label}": {name: off} for name, (label, off) in present.items()}
    if config.recurrent and config.convolutions != "none":  # whose defaults would change with it
        pinned = ("picture_size", "convolutions", "hidden", "life_loss")
        variants["no memory"] |= {k: v for k in pinned if (v := getattr(config, k)) is not None}
    if present.keys() == {"replay", "target_network"}:
        variants["neither"] = {"replay": False, "target_network": False}
    return variants
