"""What `QLearning` refuses before training: parts that do not fit each other, or the task."""

import math
from typing import Any

from qwell import parts
from qwell.envs.layout.rows import Layout
from qwell.errors import InputError
from qwell.parts.declaring import require_shape
from qwell.system.machine import require_memory

MOST_INPUTS = 100_000
# What each argument must be, and whether it may be None.
KINDS = {
    "network": ("Network", False),
    "values": ("ValueDistribution", False),
    "target": ("TargetRule", False),
    "target_network": ("TargetNetwork", True),
    "replay": ("Replay", False),
    "exploration": ("EpsilonGreedy", False),
    "bonus": ("Bonus", True),
    "optimizer": ("Optimizer", False),
}
NETWORK_KINDS = {"encoder": ("Encoder", False), "core": ("Core", True), "head": ("Head", False)}


def _name(part: object) -> str:
    return type(part).__name__


def _require_kinds(owner: object, kinds: dict[str, tuple[str, bool]]) -> None:
    for name, (kind, is_optional) in kinds.items():
        part = getattr(owner, name)
        if not ((is_optional and part is None) or isinstance(part, getattr(parts, kind))):
            raise InputError(
                f"{name} must be an instance of qwell.parts.{kind} or of a subclass, not {part!r}."
            )


def require_compatible(algorithm: Any) -> None:
    _require_kinds(algorithm, KINDS)
    _require_kinds(algorithm.network, NETWORK_KINDS)
    target, values, bonus = algorithm.target, algorithm.values, algorithm.bonus
    if target.double and algorithm.target_network is None:
        raise InputError(
            f"{_name(target)}(double=True) needs a second network. Give a TargetNetwork."
        )
    if isinstance(target, parts.Lambda):
        _require_scalar(algorithm)
    if bonus and isinstance(values, parts.Categorical):
        raise InputError(
            f"{_name(bonus)}'s intrinsic returns would lie beyond the support of {_name(values)} "
            "values. Use Scalar or Quantile values."
        )
    if bonus and bonus.split and target.munchausen:
        raise InputError(
            f"{_name(target)}(munchausen=True) needs one network's values, and {_name(bonus)} "
            "splits them over two. Give it split=False."
        )
    if isinstance(algorithm.exploration, parts.NoisyNets) and isinstance(
        algorithm.network.head, parts.Custom
    ):
        raise InputError("NoisyNets perturbs parts.Linear layers, and a Custom head has none.")


def _require_scalar(algorithm: Any) -> None:
    if not isinstance(algorithm.values, parts.Scalar):
        raise InputError(
            f"{_name(algorithm.target)} gives mean returns, so it cannot train "
            f"{_name(algorithm.values)} values. Use NStep, or Scalar values."
        )


def require_sound_target(algorithm: Any, target: object, shape: tuple[int, ...]) -> None:
    rule = algorithm.target
    if not isinstance(target, parts.Target):
        raise InputError(f"{_name(rule)} must return a parts.Target, not {_name(target)}.")
    require_shape(rule, "rewards", target.reward, shape)
    if target.following is None:
        return _require_scalar(algorithm)
    require_shape(rule, "discounts", target.discount, shape)
    require_shape(rule, "a policy", target.policy, (*shape, algorithm.spec.actions))


def require_fit(algorithm: Any, layout: Layout) -> None:
    q, encoder = algorithm.q, algorithm.network.encoder
    if q.has_convolutions and not q.preprocessor.images:
        raise InputError(
            "convolutions need a picture, with sides of 3 or more, and "
            f"{layout.observations.space} holds none. Leave convolutions unset."
        )
    shapes = q.input_shapes
    inputs = encoder.joined_size(shapes) if q.has_convolutions else shapes.size
    if inputs > MOST_INPUTS:
        raise InputError(
            f"The observation makes {inputs:,} network inputs, and the limit is {MOST_INPUTS:,}. "
            "Describe the state by a few numbers, or shrink the picture."
        )
    remedy = "Lower hidden, batch_size or rollout."
    require_memory(_working_bytes(algorithm, inputs), "This network", remedy)


def _working_bytes(algorithm: Any, inputs: int) -> int:
    """Roughly: ten copies of the weights, and what one pass leaves of each sample."""
    q, network = algorithm.q, algorithm.q.flattening.template[0]
    stages = network.encoder.stages(q.input_shapes) if q.has_convolutions else []
    pixels = sum(math.prod(shape) for image in stages for shape in image)
    units = sum(len(layer.bias) for layer in network.linear_layers)
    per_sample = 4 * pixels + 2 * inputs + 4 * units + q.values.atoms**2 + 10 * q.core_size
    if network.core:
        batches = algorithm.window * algorithm.rollout
    else:
        batches = 1 if q.preprocessor.images else algorithm.most_updates
    return 4 * (10 * q.weight_count + batches * algorithm.batch_size * per_sample)
