"""What a preset may know of a task: never its name."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from qwell.envs.games import GameFacts


@dataclass(frozen=True)
class Traits:
    step_bytes: int  # that one transition takes in replay
    table_cells: int | None = None  # states × actions, where the states can be counted
    single_index: bool = False  # the state is one category, with no structure to generalise over
    fixed_num_envs: int | None = None
    width: int = 1  # of an observation
    compilable: bool = False  # it is written in JAX or has a twin, whether or not that is used
    compiled: bool = False
    longest_episode: Callable[[], int] = lambda: 1000
    rewards_random_play: Callable[[], bool] = lambda: True
    frame_step_bytes: int = 1  # as `step_bytes`, with each frame held once
    image_side: int = 0  # of the largest image, where one calls for convolutions
    factored: bool = False  # each part of an action has its own values
    continuous: bool = False  # actions are, and Qwell chooses their levels
    atari: bool = False  # the papers' own protocol applies
    accelerator: bool = False
    game: "GameFacts | None" = None
    has_few_positions: Callable[[], bool] = lambda: False  # by random play, few enough for a table
    # For each setting that cannot act on this task, what it would need.
    unmet_needs: Mapping[str, str] = field(default_factory=dict)
