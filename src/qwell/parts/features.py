"""The fixed features that tables and linear methods see."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from numpy.typing import ArrayLike

from qwell.parts.declaring import setting

Kind = Literal["tiles", "rbf", "fourier", "polynomial", "grid", "one-hot"]


@dataclass(frozen=True)
class Features:
    """With no `kind`, a table. Sizes that are left out are fitted to the observation space."""

    kind: Kind | Callable[[object], ArrayLike] | None = setting("features", None)
    bins: tuple[int, ...] | None = setting("bins", None)
    grid_step: tuple[float, ...] | None = setting("grid_step", None)
    tilings: int = setting("tilings", 8)
    order: int | None = setting("order", None)
