"""What a task and the user's functions do with fixed inputs, as small arrays."""

import random
from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from qwell.config import Config
from qwell.envs.layout.observations import Observations
from qwell.envs.layout.rows import IDLE, REWARD, ended
from qwell.envs.task import Task
from qwell.learners.build import build_learner
from qwell.system import programs, runtime
from qwell.types import Array

MOST_EPISODES = 20
VIEW_COLUMNS = 8  # of a replayed step, before its reward, terminated and truncated
BUCKETS = 256
MOST_ELEMENTS = 1_000_000  # that are read of one array
INPUTS = 32  # for a function
UPDATE_COUNTS = (0, 10, 100, 1000, 10_000, 100_000, 1_000_000)  # where a schedule is read


def _pattern(*shape: int) -> Array:
    """Irregular numbers from −1 to 1, which unlike random ones no library's version can change."""
    places = np.arange(1, np.prod(shape) + 1) % 10_007
    return (places**2 * 4_001 % 10_007 / 5_003 - 1).reshape(shape)


def _fold(values: Array, buckets: int) -> Array:
    """Weighted sums, so that two values that change places are noticed."""
    flat = np.nan_to_num(np.ravel(values).astype(float), posinf=1e30, neginf=-1e30)
    return np.bincount(np.arange(len(flat)) % buckets, flat * (2 + _pattern(len(flat))))


def summary(values: Array) -> Array:
    """Gains and losses are summed apart, since a sum that cancels would magnify rounding."""
    return np.concatenate([_fold(np.maximum(sign * values, 0), BUCKETS) for sign in (1.0, -1.0)])


def replay(task: Task, steps: int, idle_resets: int) -> Array:
    """[step, column] of seeded random play.

    A simulator that takes its episodes in turn, whatever the seed, is thrown off by `idle_resets`.
    """
    layout, copies, rng = task.layout, task.first_env(), random.Random(0)
    count, rows = len(copies.views), list[Array]()
    outcomes = np.zeros((count, layout.outcome_width))
    for _ in range(idle_resets):
        copies.reset([0])
    for seed in range(1, MOST_EPISODES + 1):
        copies.reset([seed])
        while len(rows) * count < steps:
            if layout.masked:
                legal = [np.flatnonzero(mask) for mask in copies.views[:, layout.width :]]
            else:
                legal = [np.arange(layout.actions.count)] * count
            actions = [int(each[int(rng.random() * len(each))]) for each in legal]
            copies.step(actions, outcomes, restart=False)
            outcomes[:, : layout.width] += layout.observations.start  # which training may move
            view = _fold(outcomes[:, :REWARD], VIEW_COLUMNS)
            rows.append(np.append(view, outcomes[:, REWARD:IDLE].sum(0)))
            if ended(outcomes).any():
                break
        if len(rows) * count >= steps:
            break
    return np.array(rows)


def model(task: Task) -> Array | None:
    if (known := task.model) is None:
        return None
    outcomes, pairs = known.outcomes, known.states * known.actions
    # By each pair's expectations, so that the order of its outcomes does not matter.
    columns = [outcomes["reward"], outcomes["ends"], 2 + _pattern(known.states)[outcomes["next"]]]
    means = [np.bincount(outcomes["pair"], outcomes["probability"] * x, pairs) for x in columns]
    starts = [] if known.starts is None else [known.starts]
    return np.concatenate([summary(each) for each in means + starts])


def table(value: Any) -> Array | None:
    """The summary of an array, a data frame, or a list or dict of numbers."""
    if isinstance(value, Mapping):
        value = list(value.values())
    if hasattr(value, "select_dtypes"):
        value = value.select_dtypes("number")
    is_listed = isinstance(value, list | tuple) and isinstance(value[0], int | float | list | tuple)
    if not (is_listed or isinstance(value, np.ndarray | jax.Array) or hasattr(value, "to_numpy")):
        return None
    array = np.asarray(value)
    if array.size < 2 or array.dtype.kind not in "fiub":
        return None
    return summary(array.flat[:: array.size // MOST_ELEMENTS + 1])


def features(task: Task) -> Array | None:
    if (function := task.layout.observations.function) is None:
        return None
    raw = Observations(task.layout.observations.space)
    low = np.where(raw.low > -1e6, raw.low, np.minimum(raw.high, 1) - 2)
    high = np.where(raw.high < 1e6, raw.high, low + 2)
    rows = low + (high - low) * (_pattern(INPUTS, raw.width) + 1) / 2
    rows = np.where(raw.whole, rows.round(), rows)
    return summary(np.array([function(raw.restore(row)) for row in rows], float))


def _computed(function: Callable[..., Any], *inputs: Array) -> Array:
    """On the CPU, whose products are not rounded as an accelerator's are."""
    placed = jax.device_put([np.float32(each) for each in inputs], runtime.host())
    leaves = jax.tree.leaves(programs.jit(function)(*placed))
    return summary(np.concatenate([np.ravel(leaf) for leaf in leaves]))


def loss(task: Task, config: Config) -> Array:
    """Its values and gradients, for errors from small to large."""
    own: Any = config.loss
    sizes = np.geomspace(0.1, 100, config.batch_size)

    def with_gradient(predictions: Array, targets: Array) -> Any:
        gradient = jax.grad(lambda x: own(x, targets).sum())(predictions)
        return own(predictions, targets), gradient

    return _computed(jax.vmap(with_gradient), *(_pattern(2, 4, len(sizes)) * sizes))


def _network(task: Task, config: Config) -> Any:
    return build_learner(config, task.layout, 1, lambda needed: None).q


def network(task: Task, config: Config) -> Array:
    q = _network(task, config)
    weights = [_pattern(*shape).ravel() / np.sqrt(max((1, *shape))) for shape in q.body.shapes]
    return _computed(q.body, np.concatenate(weights), 3 * _pattern(INPUTS, q.eyes.outputs))


def optimizer(task: Task, config: Config) -> Array:
    """Its changes over three updates, from early in a run to late."""
    q, own = _network(task, config), config.optimizer

    def changes(weights: Array, gradients: Array) -> Any:
        def from_count(count: Array) -> Any:
            def update(state: Any, gradient: Array) -> Any:
                change, state = own.update(q.tree(gradient), state, q.tree(weights))  # type: ignore[union-attr]
                return state, [abs(leaf).mean() for leaf in jax.tree.leaves(change)]

            def set_count(path: Any, leaf: Any) -> Any:
                is_count = jax.tree_util.keystr(path).endswith("count")
                return jnp.full_like(leaf, count) if is_count else leaf

            state = jax.tree.map_with_path(set_count, own.init(q.tree(weights)))  # type: ignore[union-attr]
            return jax.lax.scan(update, state, gradients)[1]

        return jax.lax.map(from_count, jnp.array(UPDATE_COUNTS))

    gradients = _pattern(3, q.weight_count) * np.array([[1e-4], [1e-2], [10]])
    return _computed(changes, _pattern(q.weight_count), gradients)
