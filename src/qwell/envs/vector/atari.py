"""Atari games through ale-py's vector environment, which does the usual preprocessing in C++."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec

from qwell.envs.layout import rows
from qwell.envs.layout.rows import DISCOUNT, IS_LAST, ORDINARY_STEP, REWARD, SKIP
from qwell.envs.layout.spaces import UserValue
from qwell.envs.protocols import GymEnv, ResetResult, StepResult
from qwell.errors import InputError, import_extra, suggestion
from qwell.system.machine import usable_cores
from qwell.types import PAPER_SIDE

ENTRY_POINT = "ale_py.env:AtariEnv"
COLOUR = {"img_height": 210, "img_width": 160, "grayscale": False}
PROTOCOL: dict[str, Any] = {"frameskip": 4, "maxpool": True, "noop_max": 30, "use_fire_reset": True}
# What an id may set, and its value for an id that does not.
FROM_THE_ID: dict[str, Any] = {
    "repeat_action_probability": 0.25,
    "full_action_space": False,
    "max_num_frames_per_episode": 108_000,
}
REPLACED_BY_PROTOCOL = ("frameskip", "obs_type", "render_mode")

# After this many unchanged frames, a greedy policy is taken to be stuck until the time limit.
STILL_STEPS = 300


class AtariPreprocessing(NamedTuple):
    side: int | None  # of a frame; None for the published size
    life_loss: bool  # a lost life ends the return, though not the game


def register(required_by: str | None) -> None:
    """Import ale-py, which registers its ids. It may be missing unless an id requires it."""
    try:
        import_extra("ale_py", "atari", f"The Atari game {required_by}")
    except InputError:
        if required_by:
            raise


def is_built_in(spec: EnvSpec) -> bool:
    """Whether this id is one of those that importing ale-py registers."""
    name = str(spec.kwargs.get("game")).title().replace("_", "")
    ids = rf"ALE/{re.escape(name)}-v5|{re.escape(name)}(NoFrameskip)?-v[04]"
    return spec.entry_point == ENTRY_POINT and re.fullmatch(ids, spec.id) is not None


def fits_vector_env(spec: EnvSpec, arguments: Mapping[str, object]) -> bool:
    """Whether ale-py's vector env can run it, having no `mode`, `difficulty`, RAM or wrappers."""
    named = {name for name, value in spec.kwargs.items() if value is not None}
    return (
        spec.entry_point == ENTRY_POINT
        and named - {*FROM_THE_ID, *REPLACED_BY_PROTOCOL} == {"game"}
        and {**spec.kwargs, **arguments}.get("obs_type") != "ram"
        and not (spec.additional_wrappers or spec.max_episode_steps)
    )


class AtariGame(GymEnv):
    """One preprocessed game. Each step skips frames, and gives a grey `side` × `side` one."""

    def __init__(
        self, spec: EnvSpec, preprocessing: AtariPreprocessing, arguments: Mapping[str, object]
    ) -> None:
        register(spec.id)
        named = {
            name: spec.kwargs[name] for name in FROM_THE_ID if spec.kwargs.get(name) is not None
        }
        self.protocol = PROTOCOL | FROM_THE_ID | named
        if unknown := arguments.keys() - self.protocol.keys():
            name = min(unknown)
            advice = suggestion(name, self.protocol, f"It takes {', '.join(self.protocol)}.")
            raise InputError(f"ale-py's vector environment has no {name}.{advice}")
        self.protocol |= arguments
        self.name = spec.kwargs["game"]
        self.preprocessing = preprocessing
        self.life_loss = preprocessing.life_loss
        self.side = preprocessing.side or PAPER_SIDE
        self._game = AleVectorEnv(self, [1])
        self.observation_space = spaces.Box(0, 255, (self.side, self.side), np.uint8)
        self.action_space = self._game.groups[0].single_action_space
        skip = self.protocol["frameskip"]
        self.metadata = {"render_modes": ["rgb_array"], "render_fps": 60 / skip}
        self.time_limit = self.protocol["max_num_frames_per_episode"] // skip
        self._seed = 0
        self._unrendered: list[int] = []  # the actions since the last `render`
        self._colour_emulator: Any = None
        self._image: Any = None

    def emulators(self, count: int, **image: UserValue) -> UserValue:
        from ale_py.vector_env import AtariVectorEnv

        image = image or {"img_height": self.side, "img_width": self.side}
        fixed: dict[str, Any] = {
            "stack_num": 1,
            "reward_clipping": False,
            "autoreset_mode": "SameStep",
            "num_threads": min(count, usable_cores()),  # its own count ignores a container's quota
        }
        try:
            return AtariVectorEnv(self.name, count, **fixed, **image, **self.protocol)
        except (TypeError, ValueError, gymnasium.error.Error) as error:
            raise InputError(f"ale-py refuses {self.protocol}. Check env_args.") from error

    def reset(self, *, seed: int | None = None, options: object = None) -> ResetResult:
        super().reset(seed=seed)
        self._seed = int(self.np_random.integers(2**30)) if seed is None else seed
        self._unrendered = []
        self._image = None
        self._game.reset([self._seed])
        return self._frame(self._game.views[0]), {}

    def step(self, action: int) -> StepResult:
        outcome = np.zeros((1, self.side**2 - REWARD))
        self._game.step([int(action)], outcome, restart=False)
        self._unrendered.append(int(action))
        frame, reward = self._frame(outcome[0, :REWARD]), outcome[0, REWARD].item()
        return frame, reward, rows.terminated(outcome).item(), rows.truncated(outcome).item(), {}

    def _frame(self, row: np.ndarray) -> np.ndarray:
        return row.astype(np.uint8).reshape(self.side, self.side)

    def render(self) -> UserValue:
        """ale-py's vector env cannot render, so a second emulator replays the game in colour."""
        self._colour_emulator = self._colour_emulator or self.emulators(1, **COLOUR)
        if self._image is None:
            self._image = self._colour_emulator.reset(seed=self._seed)[0]
        for action in self._unrendered:
            image, _, terminated, truncated, info = self._colour_emulator.step(np.array([action]))
            self._image = info["final_obs"] if terminated or truncated else image
        self._unrendered = []
        return self._image[0, 0]


class AleVectorEnv:
    """Groups of emulators that run side by side. Only a whole group can skip a step."""

    def __init__(self, game: AtariGame, sizes: list[int], time_limit: int | None = None) -> None:
        self.groups = [game.emulators(size) for size in sizes]
        self._shares = list(map(slice, np.cumsum([0, *sizes]), np.cumsum(sizes)))
        self._life_loss = game.life_loss
        self._time_limit = time_limit or -1
        self.views = np.zeros((sum(sizes), game.side**2), np.uint8)
        self._lives = np.zeros(sum(sizes), int)
        self._lengths = np.zeros(sum(sizes), int)
        self._still = np.zeros(sum(sizes), int)  # steps since the frame last changed

    def reset(self, seeds: list[int]) -> None:
        for group, share in zip(self.groups, self._shares, strict=True):
            if given := seeds[share]:
                self._observe(share, *group.reset(seed=np.resize(given, group.num_envs)))
        self._lengths[:] = self._still[:] = 0

    def _observe(self, share: slice, frames: np.ndarray, info: dict[str, Any]) -> None:
        self.views[share], self._lives[share] = frames.reshape(len(frames), -1), info["lives"]

    def step(self, actions: list[int], outcomes: np.ndarray, restart: bool = True) -> None:
        chosen = np.array(actions)
        pairs = zip(self.groups, self._shares, strict=True)
        moving = [(group, share) for group, share in pairs if (chosen[share] != SKIP).any()]
        for group, share in moving:
            group.send(np.maximum(chosen[share], 0))
        outcomes[:, REWARD:] = ORDINARY_STEP
        for group, share in moving:
            frames, reward, terminated, truncated, info = group.recv()
            own = outcomes[share]
            over = terminated | truncated
            own[:, :REWARD] = flat = frames.reshape(len(frames), -1)
            if over.any():  # the other rows of `final_obs` hold garbage
                own[over, :REWARD] = info["final_obs"][over].reshape(-1, flat.shape[1])
            lost = self._life_loss & (info["lives"] < self._lives[share]) & ~over
            self._lengths[share] = np.where(over, 0, self._lengths[share] + 1)
            cut = self._lengths[share] == self._time_limit
            if not restart:
                still = (flat == self.views[share]).all(-1)
                self._still[share] = still * (self._still[share] + 1)
                cut |= self._still[share] >= STILL_STEPS
            own[:, REWARD] = reward
            own[:, DISCOUNT] = ~(terminated | lost)
            own[:, IS_LAST] = over | cut
            self._observe(share, frames, info)
            if restart and cut.any():
                self._observe(share, *group.reset(options={"reset_mask": cut}))
                self._lengths[share] *= ~cut

    def close(self) -> None:
        self.groups = self._shares = []  # the threads end with their emulators
