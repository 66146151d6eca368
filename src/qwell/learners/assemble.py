"""The deep learner that a config asks for, put together from its parts."""

import math
from typing import Any

import jax
import numpy as np

from qwell.config import Config, is_code
from qwell.errors import InputError
from qwell.learners.deep import DeepLearner, Lesson
from qwell.learners.descent import Descent
from qwell.learners.explorer import Explorer, family
from qwell.learners.sequences import Sequences
from qwell.learners.target_rule import TargetRule
from qwell.learners.transitions import Transitions
from qwell.maths.values import Loss, Scalar, value_kind
from qwell.models.network import NetworkQ
from qwell.models.recurrent import RecurrentQ
from qwell.models.scaling import LARGEST_OUTPUT
from qwell.replay import frames
from qwell.replay.samplers import Latest, Prioritized, Sampler, Uniform
from qwell.types import Picture, frame_bytes

USER_PARTS = ("network", "loss", "optimizer")


def _sampler(config: Config) -> Sampler:
    slot_rows = config.rollout if config.recurrent else 1
    if not config.replay:
        return Latest(config.rollout // slot_rows, config.envs)
    sizes = (config.replay_rows // slot_rows, config.window // slot_rows)
    return Prioritized(*sizes, config.priority_exponent) if config.prioritized else Uniform(*sizes)


def _sequences(config: Config, network: dict[str, Any], kind: Scalar) -> Sequences:
    size = config.family if config.curiosity else 1
    betas, gammas = family(size, config.curiosity, config.gamma, config.curious_gamma)
    split = config.split_values and size > 1
    q = RecurrentQ(**network, memory=config.memory_size, betas=betas, split=split)
    burn_in, length = (
        (config.burn_in, config.sequence_length) if config.replay else (0, config.rollout)
    )
    returns = (config.double, config.trace_decay, config.retrace, config.cut_traces)
    curious = (config.episodic_size, config.learn_embedding, config.bandit, config.cross_train)
    explorer = Explorer(q, *curious) if config.curiosity else None
    return Sequences(q, kind, gammas, burn_in, length, config.n_step, *returns, explorer)


def _require_sound_loss(loss: Loss, batch: int) -> None:
    errors = jax.ShapeDtypeStruct((batch,), np.float32)
    advice = "Write it in jax.numpy, from (predictions, targets) to one loss for each."
    try:
        shape = np.shape(jax.eval_shape(loss, errors, errors))
    except TypeError as error:  # as JAX's own complaints about NumPy calls and `if` are
        raise InputError(
            f"The loss cannot be compiled: {str(error).splitlines()[0]} {advice}"
        ) from error
    if shape != errors.shape:
        raise InputError(f"The loss gives shape {shape} for a batch of {batch}. {advice}")


def deep_learner(
    config: Config, categories: tuple[int, ...], actions: int, pictures: tuple[Picture, ...] = ()
) -> DeepLearner:
    pictures = pictures if config.keeps_frames else ()
    network: dict[str, Any] = {"categories": categories, "actions": actions, "pictures": pictures}
    shared = ("hidden", "dueling", "layer_norm", "noisy", "atoms", "network", "convolutions")
    network |= {name: getattr(config, name) for name in shared}
    network |= {"kind": config.distribution, "stack": config.frame_stack}
    # h bends from the largest return on: any sooner, and it would undervalue a gamble by far.
    rescaled = network["rescaled"] = config.rescale_values * (
        LARGEST_OUTPUT if config.normalize else 1.0
    )
    kind = value_kind(config.distribution, config.atoms, config.loss, rescaled, config.huber_width)
    if callable(config.loss):
        _require_sound_loss(config.loss, config.batch_size)
    lesson: Lesson
    q: NetworkQ
    if config.recurrent:
        assert isinstance(kind, Scalar)
        lesson = sequences = _sequences(config, network, kind)
        q = sequences.q
    else:
        q = NetworkQ(**network)
        choices = (config.double, config.munchausen, config.trace_decay, config.cut_traces)
        whole_round = not config.replay and config.trace_decay is not None
        lesson = Transitions(TargetRule(q, *choices), kind, config.n_step, whole_round)
    steps = config.envs * config.replay_rows if config.replay else config.round_steps
    sizes = (config.round_steps, config.envs, q.stack, frame_bytes(len(categories), pictures))
    averaged = config.average_over
    return DeepLearner(
        q=q,
        lesson=lesson,
        sampler=_sampler(config),
        descent=Descent(
            config.optimizer, config.optimizer_epsilon, config.clip_norm, config.clip_value
        ),
        copies=config.envs,
        most_updates=math.ceil(config.round_steps / config.train_every),
        batch_size=config.batch_size,
        target_network=config.target_network,
        average_share=-math.expm1(-config.round_steps / averaged) if averaged else 0.0,
        normalize=config.normalize,
        clip_rewards=config.clip_rewards,
        value_range=config.value_range,
        preserves_outputs=bool(q.output_weights),
        frame_capacity=frames.capacity(steps, *sizes) if config.keeps_frames else 0,
        explorer=lesson.explorer if isinstance(lesson, Sequences) else None,
        has_user_code=any(is_code(name, getattr(config, name)) for name in USER_PARTS),
    )
