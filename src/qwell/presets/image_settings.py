"""What presets become on images: `auto`'s recipes, and the papers' settings for Atari."""

from collections.abc import Callable, Mapping
from typing import Any

from qwell.config import BASE_VALUES, is_whole_run
from qwell.presets.named import AUTO_NETWORK, PRESETS
from qwell.presets.traits import Traits
from qwell.types import LONG_EPISODE, PAPER_SIDE

SMALL_SIDE = 42
PAPER_DESIGNS = ("dqn-2013", "dqn-2015")
LEAST_FRAME_SIDE = 36  # an image with a shorter side is a board

ATARI_PROTOCOL: dict[str, Any] = {"frame_stack": 4, "clip_rewards": True, "overlap": True}

# On a few cores, a step of a game costs about as much as replaying four. These go over the settings
# of `auto`'s network. Rewards are rare, so priorities find them and long returns spread them.
AUTO_GAME: dict[str, Any] = {"envs": 16, "rollout": 16, "batch_size": 64, "train_every": 16.0}
AUTO_GAME |= {"gamma": 0.97, "n_step": 6, "cut_traces": False, "double": False}
AUTO_GAME |= {"prioritized": True, "priority_exponent": 0.5, "replay_size": 60_000}
AUTO_GAME |= {"importance_start": 0.2, "importance_end": 0.4, "warmup": 4000}
AUTO_GAME |= {"learning_rate": 8e-4, "optimizer_epsilon": 1e-5, "average_over": 4000}
AUTO_GAME |= {"target_update": "hard", "target_every": 500}
AUTO_GAME |= {"epsilon_end": 0.005, "epsilon_steps": 20_000}
# PQN as published (Gallici et al. 2025). These go over the settings of `pqn`.
PQN: dict[str, Any] = {"optimizer": "radam", "learning_rate": 2.5e-4, "trace_decay": 0.65}
PQN |= {"envs": 128, "rollout": 32, "batch_size": 128, "train_every": 64.0, "epsilon_end": 0.001}
ON_ACCELERATOR = PQN | {"dueling": True, "average_over": 10_000, "epsilon_steps": 1_000_000}
NO_REPLAY = ON_ACCELERATOR | {"envs": 32, "trace_decay": 0.7, "learning_rate": 7e-4}
NO_REPLAY |= {"epsilon_end": 0.005, "epsilon_steps": 250_000}
AUTO_IMAGES = {"batch_size": 64, "learning_rate": 1e-3, "target_every": 300}

# Mnih et al. 2015 sum the loss over the batch. With a mean, their 0.01 under the root is this.
DQN: dict[str, Any] = {"optimizer": "centered-rmsprop", "optimizer_epsilon": 0.01 / 32**2}
DQN |= {"learning_rate": 2.5e-4, "anneal": False, "normalize": False, "batch_size": 32}
DQN |= {"train_every": 4.0, "target_every": 10_000, "warmup": 50_000, "replay_size": 1_000_000}
DQN |= {"epsilon_end": 0.1, "epsilon_steps": 1_000_000, "envs": 8, "rollout": 5}
DOUBLE = DQN | {"target_every": 30_000, "epsilon_end": 0.01}
ADAM = DQN | {"optimizer": "adam", "optimizer_epsilon": 0.01 / 32, "epsilon_end": 0.01}
ADAM |= {"clip_norm": 10.0}
PAPER_STEPS = 50_000_000
# A stored run that does not list one of these had none, and must resume so.
UNLISTED_IS_OFF = {"clip_norm", "huber_width", "shared_bias"}
SEQUENCES: dict[str, Any] = {"envs": 16, "train_every": 160.0, "target_every": 8000}
SEQUENCES |= {"clip_rewards": False, "learning_rate": 5e-4, "memory_size": 128}
SEQUENCES |= {"replay_size": 500_000, "warmup": 10_000, "gamma": 0.997}
ON_ATARI = {
    "dqn-2013": DQN | {"convolutions": "dqn-2013", "hidden": (256,)},
    "dqn": DQN,
    "double-dqn": DOUBLE | {"shared_bias": True},
    "dueling-dqn": DOUBLE | {"learning_rate": 6.25e-5},
    # A quarter of the rate and of the epsilon's root leaves the largest step as it was.
    "per-dqn": DOUBLE
    | {"learning_rate": 6.25e-5, "optimizer_epsilon": DQN["optimizer_epsilon"] / 16}
    | {"shared_bias": True},
    "noisy-dqn": DQN,
    "c51": ADAM,
    "qr-dqn": ADAM | {"learning_rate": 5e-5, "atoms": 200},
    "rainbow": ADAM
    | {"learning_rate": 6.25e-5, "optimizer_epsilon": 1.5e-4}
    | {"target_every": 8000, "warmup": 20_000},
    "pqn": PQN | {"anneal": False, "normalize": False},
    "r2d2": SEQUENCES,
}


def _on_atari(algo: str, preset: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """A preset with no paper of its own here takes after its nearest relative."""
    relative = "r2d2" if preset.get("recurrent") else "c51" if preset.get("replay", True) else "pqn"
    paper = dict(ON_ATARI.get(algo, ON_ATARI[relative]))
    if algo == "qr-dqn" and given.get("distribution", "quantile") == "quantile":
        # The paper sums over the quantiles. On their mean, Adam takes the same steps with these.
        for name in ("optimizer_epsilon", "clip_norm"):
            paper[name] /= given.get("atoms", paper["atoms"])
        paper["huber_width"] = 1.0
    if algo == "pqn":
        paper["epsilon_steps"] = max((given.get("steps") or PAPER_STEPS) // 10, 1)
    if is_whole_run(given):
        return {name: value for name, value in paper.items() if name not in UNLISTED_IS_OFF}
    return paper


def _game_recipe(given: Mapping[str, Any]) -> dict[str, Any]:
    recipe = dict(AUTO_GAME)
    # A stored run that could have used one of these, and does not list it, had its base value.
    is_stored = is_whole_run(given)
    if is_stored and given.get("optimizer") != "sgd":
        del recipe["optimizer_epsilon"]
    would_fall = given.get("importance_start", 0) > recipe["importance_end"]
    if would_fall or (is_stored and given.get("prioritized")):
        del recipe["importance_end"]
    return recipe


def preprocessing_settings(
    given: Mapping[str, Any], accelerator: Callable[[], bool]
) -> dict[str, Any]:
    """The settings that shape observations, which are needed before a task can be opened."""
    algo, design = given.get("algo", "auto"), given.get("convolutions")
    preset = PRESETS[algo].settings if algo in PRESETS and algo != "auto" else {}
    recurrent = given.get("recurrent", preset.get("recurrent"))
    learner = given.get("learner", preset.get("learner", "network"))
    size: int | None = PAPER_SIDE
    if design == "none" or given.get("network") or given.get("features") or learner != "network":
        size = None
    elif design not in PAPER_DESIGNS and (algo == "auto" or recurrent) and not accelerator():
        size = SMALL_SIDE
    chosen = {"picture_size": size, "life_loss": not recurrent}
    return {name: given.get(name, value) for name, value in chosen.items()}


def for_images(
    algo: str, preset: Mapping[str, Any], given: Mapping[str, Any], traits: Traits
) -> dict[str, Any]:
    """A network preset, for a task that is seen as images."""
    settings, wanted = dict(preset), given.get("convolutions")
    if not traits.atari and (wanted == "none" or given.get("network")):
        return settings
    recurrent = given.get("recurrent", preset.get("recurrent"))
    design = "dqn-2013" if algo == "dqn-2013" else "dqn-2015"
    if traits.image_side < LEAST_FRAME_SIDE:
        design = "board"
    elif not traits.accelerator and (algo == "auto" or recurrent or not traits.atari):
        design = "small"
    design = wanted or design
    width = {"dqn-2015": 512, "dqn-2013": 256}.get(design, 128)
    settings |= {"convolutions": design, "hidden": (width,) * (2 if recurrent else 1)}
    settings |= ATARI_PROTOCOL if traits.atari else {}
    if algo != "auto":
        fitted = {"learning_rate": preset.get("learning_rate", BASE_VALUES["learning_rate"]) / 3}
        fitted |= {"batch_size": 32} if preset.get("replay", True) and not recurrent else {}
        return settings | (_on_atari(algo, preset, given) if traits.atari else fitted)
    if design == "board" or traits.longest_episode() <= LONG_EPISODE:
        return settings | AUTO_IMAGES
    if given.get("replay", True) and not traits.accelerator:
        settings |= {"convolutions": wanted or "patches"}
        # Holding a random action costs lives, so it is kept for games with rare rewards.
        is_rare = traits.atari and "hold_actions" not in given and not traits.rewards_random_play()
        settings["hold_actions"] = is_rare
        return settings | _game_recipe(given)
    if any(map(given.get, ("replay", "replay_size", "prioritized", "double", "target_network"))):
        return settings | AUTO_IMAGES
    plain = {name: value for name, value in settings.items() if name not in AUTO_NETWORK.settings}
    return plain | PRESETS["pqn"].settings | (ON_ACCELERATOR if traits.accelerator else NO_REPLAY)
