"""Twins of Gymnasium's classic control tasks. Each state is laid out as the original's."""

from dataclasses import dataclass
from math import pi

import jax
import jax.numpy as jnp

from trimtab.arrays import Array
from trimtab.envs.compiled.protocol import CompiledEnv

Outcome = tuple[Array, Array, Array]


def _wrapped(angle: Array) -> Array:
    return angle - 2 * pi * jnp.round(angle / (2 * pi))


@dataclass(frozen=True)
class CartPole(CompiledEnv):
    """Barto, Sutton and Anderson 1983. State: position, speed, angle, angular speed."""

    sutton_barto_reward: bool = False

    def reset(self, key: Array) -> Array:
        return jax.random.uniform(key, (4,), jnp.float32, -0.05, 0.05)

    def observe(self, state: Array) -> Array:
        return state

    def step(self, state: Array, action: Array, key: Array) -> Outcome:
        _, speed, angle, spin = state
        pole_mass, mass, half_length = 0.1, 1.1, 0.5
        sin, cos = jnp.sin(angle), jnp.cos(angle)
        push = (20.0 * action - 10.0 + pole_mass * half_length * spin**2 * sin) / mass
        spin_up = (9.8 * sin - cos * push) / (half_length * (4 / 3 - pole_mass * cos**2 / mass))
        speed_up = push - pole_mass * half_length * spin_up * cos / mass
        state = state + 0.02 * jnp.stack([speed, speed_up, spin, spin_up])
        fell = (jnp.abs(state[0]) > 2.4) | (jnp.abs(state[2]) > 12 * pi / 180)
        return state, -1.0 * fell if self.sutton_barto_reward else jnp.ones(()), fell


@dataclass(frozen=True)
class Pendulum(CompiledEnv):
    """State: the angle from upright, and the angular speed."""

    g: float = 10.0

    def reset(self, key: Array) -> Array:
        return jax.random.uniform(key, (2,), jnp.float32, -1, 1) * jnp.float32([pi, 1])

    def observe(self, state: Array) -> Array:
        return jnp.stack([jnp.cos(state[0]), jnp.sin(state[0]), state[1]])

    def step(self, state: Array, action: Array, key: Array) -> Outcome:
        angle, spin = state
        torque = jnp.clip(action[0], -2, 2)
        cost = _wrapped(angle) ** 2 + 0.1 * spin**2 + 0.001 * torque**2
        spin = jnp.clip(spin + 0.05 * (1.5 * self.g * jnp.sin(angle) + 3 * torque), -8, 8)
        return jnp.stack([angle + 0.05 * spin, spin]), -cost, jnp.zeros((), bool)


@dataclass(frozen=True)
class Acrobot(CompiledEnv):
    """Sutton and Barto's equations, for unit links. State: two angles and their speeds."""

    def reset(self, key: Array) -> Array:
        return jax.random.uniform(key, (4,), jnp.float32, -0.1, 0.1)

    def observe(self, state: Array) -> Array:
        upper, lower, *spins = state
        return jnp.stack([jnp.cos(upper), jnp.sin(upper), jnp.cos(lower), jnp.sin(lower), *spins])

    def step(self, state: Array, action: Array, key: Array) -> Outcome:
        def slope(state: Array) -> Array:
            upper, lower, upper_spin, lower_spin = state
            sin, cos = jnp.sin(lower), jnp.cos(lower)
            inertia, coupling = 3.5 + cos, 1.25 + 0.5 * cos
            lower_pull = 4.9 * jnp.sin(upper + lower)
            swing = sin * lower_spin * (0.5 * lower_spin + upper_spin)
            upper_pull = 14.7 * jnp.sin(upper) + lower_pull - swing
            drive = action - 1 + coupling / inertia * upper_pull - lower_pull
            lower_up = (drive - 0.5 * upper_spin**2 * sin) / (1.25 - coupling**2 / inertia)
            upper_up = -(coupling * lower_up + upper_pull) / inertia
            return jnp.stack([upper_spin, lower_spin, upper_up, lower_up])

        def stage(carry: tuple[Array, Array], weights: Array) -> tuple[tuple[Array, Array], None]:
            total, previous = carry
            current = slope(state + weights[0] * previous)
            return (total + weights[1] * current, current), None

        # Runge-Kutta as a loop: written out, XLA would copy each stage into all later ones.
        stages = 0.2 * jnp.float32([[0, 1 / 6], [0.5, 1 / 3], [0.5, 1 / 3], [1, 1 / 6]])
        (moved, _), _ = jax.lax.scan(stage, (state, jnp.zeros_like(state)), stages)
        fastest = jnp.float32([4 * pi, 9 * pi])
        state = jnp.concatenate([_wrapped(moved[:2]), jnp.clip(moved[2:], -fastest, fastest)])
        up = -jnp.cos(state[0]) - jnp.cos(state[0] + state[1]) > 1
        return state, up - 1.0, up


@dataclass(frozen=True)
class MountainCar(CompiledEnv):
    """Moore 1990. State: position and speed."""

    goal_velocity: float = 0.0

    def reset(self, key: Array) -> Array:
        return jnp.stack([jax.random.uniform(key, (), jnp.float32, -0.6, -0.4), jnp.float32(0)])

    def observe(self, state: Array) -> Array:
        return state

    def step(self, state: Array, action: Array, key: Array) -> Outcome:
        state, arrived = self._roll(state, 0.001 * (action - 1), goal=0.5)
        return state, -jnp.ones(()), arrived

    def _roll(self, state: Array, push: Array, goal: float) -> tuple[Array, Array]:
        position, speed = state
        speed = jnp.clip(speed + push - 0.0025 * jnp.cos(3 * position), -0.07, 0.07)
        position = jnp.clip(position + speed, -1.2, 0.6)
        speed = jnp.where((position <= -1.2) & (speed < 0), 0, speed)
        return jnp.stack([position, speed]), (position >= goal) & (speed >= self.goal_velocity)


@dataclass(frozen=True)
class MountainCarContinuous(MountainCar):
    def step(self, state: Array, action: Array, key: Array) -> Outcome:
        state, arrived = self._roll(state, 0.0015 * jnp.clip(action[0], -1, 1), goal=0.45)
        return state, 100.0 * arrived - 0.1 * action[0] ** 2, arrived
