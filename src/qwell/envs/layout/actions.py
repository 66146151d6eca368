"""Actions of any supported space as levels counted from zero."""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from qwell.envs.layout.masks import Masks
from qwell.envs.layout.spaces import Space, UserValue, describe, leaves, name_at, nested, rebuild
from qwell.errors import InputError
from qwell.maths.action_parts import ActionParts
from qwell.types import Array

MOST_ACTIONS = 100_000  # that have a value each
MOST_JOINT = 4096  # combinations; with more, the parts get their own values
LEVELS = 17  # of a continuous value, unless the user says. Stored agents rely on it.


class ActionField(NamedTuple):
    """One leaf of an action space. Each of its numbers is a part of the action."""

    path: tuple[Any, ...]
    space: Any
    parts: slice
    values: np.ndarray  # of all its parts' levels, end to end
    starts: np.ndarray  # of each part, in `values`

    @property
    def name(self) -> str:
        return name_at("action", self.path)

    @property
    def is_continuous(self) -> bool:
        return self.values.dtype.kind == "f"


def _reaches_limit_of_type(space: Any) -> bool:
    """Gymnasium turns an integer Box's infinity into that limit, and some authors write it."""
    if space.dtype.itemsize < 4:
        return False
    largest = (np.finfo if space.dtype.kind == "f" else np.iinfo)(space.dtype).max
    return bool(np.abs(np.array([space.low, space.high], float)).max(initial=0) >= largest / 2)


def _ranges(name: str, space: Any, bins: int | None) -> tuple[Any, Any, list[int]]:
    """The first value, the last value and the number of levels of each of a field's parts."""
    if isinstance(space, spaces.Box):
        if not space.is_bounded() or _reaches_limit_of_type(space):
            raise InputError(
                f"The space of {name}, {space}, has no bounds, so there is no range to try. "
                "Give it a finite low and high."
            )
        low, high = space.low.ravel(), space.high.ravel()
        if np.dtype(space.dtype).kind == "f":
            return low, high, [bins or LEVELS] * low.size
        sizes = [min(int(b) - int(a) + 1, bins or 2**64) for a, b in zip(low, high, strict=True)]
        return low, high, sizes
    if isinstance(space, spaces.MultiBinary):
        first, counts = np.zeros(space.shape), np.full(space.shape, 2)
    else:
        first, counts = space.start, space.n if space.shape == () else space.nvec
    first, sizes = np.ravel(first).astype(float), [int(size) for size in np.ravel(counts)]
    return first, first + sizes - 1, sizes


class Actions:
    """A joint action is the index of a combination, the last part fastest.

    A factored one is a level for each part. With `factored` None, it is factored only if it must
    be: where combinations are too many, or it is continuous and no `bins` are given.
    """

    def __init__(
        self, space: object, bins: int | None = None, factored: bool | None = None
    ) -> None:
        self.described = describe(space, "action")
        self.bins = bins
        self.space: Any = rebuild(self.described)
        found = list(leaves(self.space))
        if bins and not any(isinstance(leaf, spaces.Box) for _, leaf in found):
            raise InputError(f"action_bins is for a Box of actions, and {space} is discrete.")
        ranges = [_ranges(name_at("action", path), leaf, bins) for path, leaf in found]
        self.sizes = [size for *_, sizes in ranges for size in sizes]
        if not self.sizes:
            raise InputError(f"The action space {space} holds nothing to choose.")
        self.starts = np.cumsum(self.sizes) - self.sizes  # of each part, among all the levels
        self.combinations = math.prod(self.sizes)
        # Whether a Dict's keys were declared in another order than the sorted one.
        declared = [path for path, _ in leaves(space)]  # type: ignore[arg-type]
        self.is_reordered = len(declared) > 1 and declared != [path for path, _ in found]
        has_floats = any(np.dtype(leaf.dtype).kind == "f" for _, leaf in found)
        self.is_continuous = has_floats and bins is None
        if factored is None:
            factored = self.combinations > MOST_JOINT or self.is_continuous
        self.is_factored = factored and len(self.sizes) > 1
        self.count = sum(self.sizes) if self.is_factored else self.combinations
        if self.count > MOST_ACTIONS:
            raise InputError(self._too_many())
        self.fields = list(_fields(found, ranges))
        self.parts = self._parts()
        self.is_nested = isinstance(self.space, spaces.Dict | spaces.Tuple)
        is_discrete = isinstance(self.space, spaces.Discrete)
        self.first: int = self.described["start"] if is_discrete else 0
        self._integers = self.fields[0].values.tolist() if is_discrete else None

    def _too_many(self) -> str:
        remedy = "Split it into parts, as a MultiDiscrete."
        if not self.is_factored and len(self.sizes) > 1:
            remedy = "Leave factored unset."
        elif any(isinstance(leaf, spaces.Box) for _, leaf in leaves(self.space)):
            remedy = "Give action_bins, such as 33, to try only so many levels of each value."
        return (
            f"The action space {self.space} needs {self.count:,} values, and the limit is "
            f"{MOST_ACTIONS:,}. {remedy}"
        )

    def _parts(self) -> ActionParts:
        if not (self.is_factored or (self.is_continuous and len(self.sizes) == 1)):
            return ActionParts((self.count,))
        is_box = [isinstance(each.space, spaces.Box) for each in self.fields for _ in each.starts]
        return ActionParts(tuple(self.sizes), tuple(is_box))

    @cached_property
    def levels_of_combinations(self) -> np.ndarray:
        strides = self.count // np.cumprod(self.sizes)
        return (np.arange(self.count)[:, None] // strides % self.sizes).astype(np.int32)

    def levels(self, action: Array) -> Array:
        """[..., part], also for a joint action. In NumPy or in JAX."""
        if self.is_factored:
            return action
        return action.__array_namespace__().asarray(self.levels_of_combinations)[action]

    def _action_of(self, levels: Array) -> Array:
        return levels if self.is_factored else levels @ (self.count // np.cumprod(self.sizes))

    def by_field(self, action: Array) -> list[Array]:
        """Each field's [..., part] values, for an array of actions. In NumPy or in JAX."""
        xp, levels = action.__array_namespace__(), self.levels(action)
        return [xp.asarray(x.values)[levels[..., x.parts] + x.starts] for x in self.fields]

    def elements(self, action: Array) -> UserValue:
        """An array of actions, in the structure, the shapes and the types of the space."""
        pairs = zip(self.fields, self.by_field(action), strict=True)
        return nested(self.space, (x.reshape(x.shape[:-1] + f.space.shape) for f, x in pairs))

    def element(self, action: int | list[int] | Array) -> UserValue:
        """One action, as a member of the environment's own space."""
        if self._integers is not None:
            return self._integers[action]  # type: ignore[index]
        if not self.is_nested:  # the same as below, in a third of the time
            field = self.fields[0]
            levels = action if self.is_factored else self.levels_of_combinations[action]
            return field.values[field.starts + levels].reshape(self.space.shape)
        pairs = zip(self.fields, self.by_field(np.asarray(action)), strict=True)
        members = (
            int(x[0]) if isinstance(f.space, spaces.Discrete) else x.reshape(f.space.shape)
            for f, x in pairs
        )
        return nested(self.space, members)

    def numbers_in(self, element: UserValue, batch: tuple[int, ...] = ()) -> np.ndarray:
        """[*batch, part], from members of the space."""
        columns = []
        for field in self.fields:
            value = element
            for key in field.path:
                value = value[key]
            columns.append(np.asarray(value, float).reshape(*batch, len(field.starts)))
        return np.concatenate(columns, -1)

    def nearest(self, numbers: np.ndarray) -> tuple[Array, Array]:
        """The actions nearest to [..., part] numbers, and whether the space has each number."""
        levels, is_member = [], []
        for field in self.fields:
            sizes, given = np.array(self.sizes[field.parts]), numbers[..., field.parts]
            low, high = (np.float64(field.values[field.starts + at]) for at in (0, sizes - 1))
            place = (given - low) / np.where(high > low, high - low, 1) * (sizes - 1)
            levels.append(np.clip(np.nan_to_num(place).round(), 0, sizes - 1).astype(np.int32))
            is_whole = (given == given.round()) & (low <= given) & (given <= high)
            is_member.append(np.isfinite(given) if field.is_continuous else is_whole)
        action = self._action_of(np.concatenate(levels, -1))
        return action.astype(np.int32), np.concatenate(is_member, -1)

    def index(self, element: object) -> Any:
        """The action for a member of the space; for a continuous one, the nearest."""
        try:
            action, is_member = self.nearest(self.numbers_in(element))
        except TypeError, ValueError, LookupError:
            is_member = np.False_
        if not is_member.all():
            raise InputError(f"{element!r:.80} is not an action of {self.space}.")
        return action.tolist()

    @cached_property
    def value_names(self) -> list[str]:
        """What each of the `count` values stands for."""
        if not self.is_factored:
            return [self.name_of(index) for index in range(self.count)]
        names = []
        for field in self.fields:
            for part, values in enumerate(np.split(field.values, field.starts[1:])):
                place = ".".join(map(str, field.path)) + (f"[{part}]" if field.space.shape else "")
                names += [f"{place}={value:.6g}" for value in values.tolist()]
        return names

    def name_of(self, action: int | Array) -> str:
        if not self.is_nested:
            return str(self.element(action))
        return str(
            nested(self.space, (x.squeeze().tolist() for x in self.by_field(np.asarray(action))))
        )

    @cached_property
    def masks(self) -> Masks:
        return Masks(self)


def _fields(found: list[tuple[tuple[Any, ...], Space]], ranges: list[Any]) -> Iterator[ActionField]:
    part = 0
    for (path, space), (first, last, sizes) in zip(found, ranges, strict=True):
        each = zip(first.tolist(), last.tolist(), sizes, strict=True)
        values = np.concatenate([np.linspace(*part) for part in each])
        if np.dtype(space.dtype).kind != "f":
            values = values.round()
        parts = slice(part, part + len(sizes))
        yield ActionField(path, space, parts, values.astype(space.dtype), np.cumsum(sizes) - sizes)
        part = parts.stop
