"""An environment in JAX. Train it with: trimtab train examples/compiled_env.py:Puck"""

import gymnasium as gym
import jax
import jax.numpy as jnp

import trimtab


class Puck(trimtab.CompiledEnv):
    """Push a puck to the middle of a table, against random gusts."""

    observation_space = gym.spaces.Box(-jnp.inf, jnp.inf, (4,))
    action_space = gym.spaces.Box(-1, 1, (2,))
    max_episode_steps = 100

    def reset(self, key):
        return {"place": jax.random.uniform(key, (2,), minval=-1, maxval=1), "speed": jnp.zeros(2)}

    def observe(self, state):
        return jnp.concatenate([state["place"], state["speed"]])

    def step(self, state, action, key):
        speed = 0.9 * state["speed"] + 0.02 * action + 0.002 * jax.random.normal(key, (2,))
        state = {"place": state["place"] + speed, "speed": speed}
        return state, -jnp.linalg.norm(state["place"]), self.info(state)["is_success"]

    def info(self, state):
        return {"is_success": jnp.linalg.norm(state["place"]) < 0.1}
