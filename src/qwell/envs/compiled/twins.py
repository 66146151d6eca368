"""Gymnasium's classic control tasks, written in JAX from their equations of motion."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from qwell.envs.compiled import CompiledEnv, StepOutput


@dataclass(frozen=True)
class ClassicControl:
    """A task that is random only at its start. By default the observation is the state."""

    step_draws: ClassVar[int] = 0

    def observe(self, state: jax.Array) -> tuple[jax.Array, None]:
        return state, None


@jax.tree_util.register_static
class CartPole(ClassicControl):
    """Barto, Sutton and Anderson 1983. State: position, velocity, angle and spin."""

    reset_draws: ClassVar[int] = 4

    def reset(self, uniforms: jax.Array) -> jax.Array:
        return 0.1 * uniforms - 0.05

    def step(self, state: jax.Array, action: jax.Array, uniforms: jax.Array) -> StepOutput:
        gravity = 9.8
        pole_mass, mass = 0.1, 1.1
        half_length = 0.5
        seconds = 0.02
        _, velocity, angle, spin = state
        sin, cos = jnp.sin(angle), jnp.cos(angle)
        force = jnp.where(action == 1, 10.0, -10.0)
        push = (force + pole_mass * half_length * spin**2 * sin) / mass
        turning = (gravity * sin - cos * push) / (half_length * (4 / 3 - pole_mass * cos**2 / mass))
        speeding = push - pole_mass * half_length * turning * cos / mass
        state += seconds * jnp.stack([velocity, speeding, spin, turning])
        fallen = (jnp.abs(state[0]) > 2.4) | (jnp.abs(state[2]) > float(np.radians(12)))
        return state, 1.0, fallen, False


@jax.tree_util.register_static
class MountainCar(ClassicControl):
    """Moore 1990. State: position and velocity."""

    reset_draws: ClassVar[int] = 1

    def reset(self, uniforms: jax.Array) -> jax.Array:
        return jnp.stack([0.2 * uniforms[0] - 0.6, 0.0])

    def step(self, state: jax.Array, action: jax.Array, uniforms: jax.Array) -> StepOutput:
        state, arrived = _drive(state, 0.001 * (action - 1), goal=0.5)
        return state, -1.0, arrived, False


def _drive(state: jax.Array, push: jax.Array, goal: float) -> tuple[jax.Array, jax.Array]:
    position, velocity = state
    velocity += push - 0.0025 * jnp.cos(3 * position)
    velocity = jnp.clip(velocity, -0.07, 0.07)
    position = jnp.clip(position + velocity, -1.2, 0.6)
    velocity = jnp.where((position <= -1.2) & (velocity < 0), 0.0, velocity)
    return jnp.stack([position, velocity]), (position >= goal) & (velocity >= 0)


@jax.tree_util.register_static
@dataclass(frozen=True)
class ContinuousMountainCar(MountainCar):
    levels: tuple[float, ...]

    def step(self, state: jax.Array, action: jax.Array, uniforms: jax.Array) -> StepOutput:
        force = jnp.array(self.levels, jnp.float32)[action]
        state, arrived = _drive(state, 0.0015 * force, goal=0.45)
        return state, 100.0 * arrived - 0.1 * force**2, arrived, False


@jax.tree_util.register_static
@dataclass(frozen=True)
class Pendulum(ClassicControl):
    """A rod of unit mass and length, at gravity 10. State: the angle from upright, and the spin."""

    reset_draws: ClassVar[int] = 2

    levels: tuple[float, ...]

    def reset(self, uniforms: jax.Array) -> jax.Array:
        return (2 * uniforms - 1) * np.array([np.pi, 1], np.float32)

    def step(self, state: jax.Array, action: jax.Array, uniforms: jax.Array) -> StepOutput:
        (angle, spin), seconds = state, 0.05
        torque = jnp.array(self.levels, jnp.float32)[action]
        cost = angle**2 + 0.1 * spin**2 + 0.001 * torque**2
        spin = jnp.clip(spin + seconds * (15 * jnp.sin(angle) + 3 * torque), -8, 8)
        angle = (angle + seconds * spin + np.pi) % (2 * np.pi) - np.pi
        return jnp.stack([angle, spin]), -cost, jnp.array(False), False

    def observe(self, state: jax.Array) -> tuple[jax.Array, None]:
        return jnp.stack([jnp.cos(state[0]), jnp.sin(state[0]), state[1]]), None


@jax.tree_util.register_static
class Acrobot(ClassicControl):
    """Sutton 1996, with links of unit mass, length and inertia. State: two angles, two spins."""

    reset_draws: ClassVar[int] = 4

    def reset(self, uniforms: jax.Array) -> jax.Array:
        return 0.2 * uniforms - 0.1

    @staticmethod
    def _rates(state: jax.Array, torque: jax.Array) -> jax.Array:
        shoulder, elbow, shoulder_spin, elbow_spin = state
        sin, cos = jnp.sin(elbow), jnp.cos(elbow)
        inertia, coupling = 3.5 + cos, 1.25 + 0.5 * cos
        lower_weight = 4.9 * jnp.sin(shoulder + elbow)
        whirl = sin * elbow_spin * (0.5 * elbow_spin + shoulder_spin)
        load = 14.7 * jnp.sin(shoulder) + lower_weight - whirl
        drive = torque + coupling / inertia * load - 0.5 * shoulder_spin**2 * sin - lower_weight
        elbow_rate = drive / (1.25 - coupling**2 / inertia)
        shoulder_rate = -(coupling * elbow_rate + load) / inertia
        return jnp.stack([shoulder_spin, elbow_spin, shoulder_rate, elbow_rate])

    def step(self, state: jax.Array, action: jax.Array, uniforms: jax.Array) -> StepOutput:
        def stage(rates: jax.Array, reach: ArrayLike) -> tuple[jax.Array, jax.Array]:
            rates = self._rates(state + reach * rates, action - 1.0)
            return rates, rates

        # One Runge-Kutta step of 0.2 s. A scan keeps XLA from recomputing each stage in the next.
        _, k = jax.lax.scan(stage, jnp.zeros_like(state), np.array([0, 0.1, 0.1, 0.2], np.float32))
        state += 0.2 / 6 * (k[0] + 2 * k[1] + 2 * k[2] + k[3])
        fastest = np.array([4 * np.pi, 9 * np.pi], np.float32)
        angles = (state[:2] + np.pi) % (2 * np.pi) - np.pi
        state = jnp.concatenate([angles, jnp.clip(state[2:], -fastest, fastest)])
        raised = -jnp.cos(state[0]) - jnp.cos(state[0] + state[1]) > 1
        return state, jnp.where(raised, 0.0, -1.0), raised, False

    def observe(self, state: jax.Array) -> tuple[jax.Array, None]:
        cos, sin = jnp.cos(state[:2]), jnp.sin(state[:2])
        return jnp.stack([cos[0], sin[0], cos[1], sin[1], state[2], state[3]]), None


# Keyed by class and not by id, since a user may register another environment under the same id.
TWINS: dict[str, CompiledEnv] = {
    "gymnasium.envs.classic_control.cartpole.CartPoleEnv": CartPole(),
    "gymnasium.envs.classic_control.mountain_car.MountainCarEnv": MountainCar(),
    "gymnasium.envs.classic_control.acrobot.AcrobotEnv": Acrobot(),
}
# Each is made from the levels of its action.
CONTINUOUS_TWINS: dict[str, Callable[[tuple[float, ...]], CompiledEnv]] = {
    "gymnasium.envs.classic_control.pendulum.PendulumEnv": Pendulum,
    "gymnasium.envs.classic_control.continuous_mountain_car.Continuous_MountainCarEnv": (
        ContinuousMountainCar
    ),
}
