"""What a task and the user's functions do with fixed inputs, as small arrays."""

import random
from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from qwell.algorithms.algorithm import Spec
from qwell.config import Config
from qwell.envs.layout.observations import Observations
from qwell.envs.layout.rows import DISCOUNT, REWARD, ended, truncated
from qwell.envs.task import Task
from qwell.presets.translation import build_algorithm
from qwell.system import programs, runtime

MOST_EPISODES = 20
OBSERVATION_COLUMNS = 8  # a replayed step has these, then reward, 1 − discount and truncated
BUCKETS = 256
MOST_ELEMENTS = 1_000_000  # a larger array is sampled
INPUTS = 32  # a function is called on this many
UPDATE_COUNTS = (0, 10, 100, 1000, 10_000, 100_000, 1_000_000)  # schedules are read at these


def _pattern(*shape: int) -> np.ndarray:
    """Irregular numbers from −1 to 1. Random ones could change with a library's version."""
    places = np.arange(1, np.prod(shape) + 1) % 10_007
    return (places**2 * 4_001 % 10_007 / 5_003 - 1).reshape(shape)


def _fold(values: np.ndarray, buckets: int) -> np.ndarray:
    """Weighted sums, so that two values that change places are noticed."""
    flat = np.nan_to_num(np.ravel(values).astype(float), posinf=1e30, neginf=-1e30)
    return np.bincount(np.arange(len(flat)) % buckets, flat * (2 + _pattern(len(flat))))


def summary(values: np.ndarray) -> np.ndarray:
    """Positive and negative values are summed apart, since cancelling would magnify rounding."""
    return np.concatenate([_fold(np.maximum(sign * values, 0), BUCKETS) for sign in (1.0, -1.0)])


def replay(task: Task, steps: int, idle_resets: int) -> np.ndarray:
    """Seeded random play, as [step, column].

    `idle_resets` exposes a simulator that ignores the seed and plays its episodes in a fixed order.
    """
    layout = task.layout
    envs = task.first_env()
    num_envs = len(envs.views)
    rng = random.Random(0)
    rows: list[np.ndarray] = []
    outcomes = np.zeros((num_envs, layout.outcome_width))
    every_action = np.ones((num_envs, layout.actions.count), bool)
    for _ in range(idle_resets):
        envs.reset([0])
    for seed in range(1, MOST_EPISODES + 1):
        envs.reset([seed])
        while len(rows) * num_envs < steps:
            legal = envs.views[:, layout.width :] > 0 if layout.masked else every_action
            uniforms = np.array([rng.random() for _ in legal])
            actions = layout.actions.parts.any_of(legal, uniforms).tolist()
            envs.step(actions, outcomes, restart=False)
            outcomes[:, : layout.width] += layout.observations.start  # training may move it
            observation = _fold(outcomes[:, :REWARD], OBSERVATION_COLUMNS)
            columns = (outcomes[:, REWARD], 1 - outcomes[:, DISCOUNT], truncated(outcomes))
            rows.append(np.append(observation, np.sum(columns, 1)))
            if ended(outcomes).any():
                break
        if len(rows) * num_envs >= steps:
            break
    return np.array(rows)


def model(task: Task) -> np.ndarray | None:
    """Expectations for each state and action, so that the order of outcomes does not matter."""
    if (known := task.model) is None:
        return None
    outcomes = known.outcomes
    pairs = known.states * known.actions
    columns = [outcomes["reward"], outcomes["ends"], 2 + _pattern(known.states)[outcomes["next"]]]
    means = [np.bincount(outcomes["pair"], outcomes["probability"] * x, pairs) for x in columns]
    starts = [] if known.starts is None else [known.starts]
    return np.concatenate([summary(each) for each in means + starts])


def table(value: object) -> np.ndarray | None:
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


def features(task: Task) -> np.ndarray | None:
    if (function := task.layout.observations.function) is None:
        return None
    raw = Observations(task.layout.observations.space)
    low = np.where(raw.low > -1e6, raw.low, np.minimum(raw.high, 1) - 2)
    high = np.where(raw.high < 1e6, raw.high, low + 2)
    rows = low + (high - low) * (_pattern(INPUTS, raw.width) + 1) / 2
    rows = np.where(raw.whole, rows.round(), rows)
    return summary(np.array([function(raw.restore(row)) for row in rows], float))


def _computed(function: Callable[..., Any], *inputs: np.ndarray) -> np.ndarray:
    """Summarise a function's outputs on the CPU, since an accelerator rounds products coarsely."""
    placed = jax.device_put([np.float32(each) for each in inputs], runtime.host())
    leaves = jax.tree.leaves(programs.jit(function)(*placed))
    return summary(np.concatenate([np.ravel(leaf) for leaf in leaves]))


def loss(task: Task, config: Config) -> np.ndarray:
    """The loss's values and gradients, for errors from small to large."""
    own: Any = config.loss
    sizes = np.geomspace(0.1, 100, config.batch_size)

    def with_gradient(predictions: jax.Array, targets: jax.Array) -> tuple[jax.Array, jax.Array]:
        gradient = jax.grad(lambda x: own(x, targets).sum())(predictions)
        return own(predictions, targets), gradient

    return _computed(jax.vmap(with_gradient), *(_pattern(2, 4, len(sizes)) * sizes))


def _network(task: Task, config: Config) -> Any:
    layout = task.layout
    spec = Spec.of(layout)
    return build_algorithm(config).bind(spec, layout, lambda needed: None).q


def network(task: Task, config: Config) -> np.ndarray:
    q = _network(task, config)
    shapes = [array.shape for array in q.flattening.template_arrays]
    weights = [_pattern(*shape).ravel() / np.sqrt(max((1, *shape))) for shape in shapes]

    def outputs(weights: jax.Array, inputs: jax.Array) -> jax.Array:
        return q.flattening.module(weights)[0].head(inputs)

    return _computed(outputs, np.concatenate(weights), 3 * _pattern(INPUTS, q.input_shapes.size))


def optimizer(task: Task, config: Config) -> np.ndarray:
    """The optimiser's changes over three updates, from early in a run to late."""
    q = _network(task, config)
    own: Any = config.optimizer

    def changes(weights: jax.Array, gradients: jax.Array) -> Any:
        def from_count(count: jax.Array) -> Any:
            def update(state: Any, gradient: jax.Array) -> Any:
                change, state = own.update(q.layers(gradient), state, q.layers(weights))
                return state, [abs(leaf).mean() for leaf in jax.tree.leaves(change)]

            def set_count(path: Any, leaf: Any) -> Any:
                is_count = jax.tree_util.keystr(path).endswith("count")
                return jnp.full_like(leaf, count) if is_count else leaf

            state = jax.tree.map_with_path(set_count, own.init(q.layers(weights)))
            return jax.lax.scan(update, state, gradients)[1]

        return jax.lax.map(from_count, jnp.array(UPDATE_COUNTS))

    gradients = _pattern(3, q.weight_count) * np.array([[1e-4], [1e-2], [10]])
    return _computed(changes, _pattern(q.weight_count), gradients)
