"""Small compiled environments for the advice that is about an environment's design."""

import gymnasium as gym
import jax
import jax.numpy as jnp
import numpy as np

import trimtab
from trimtab.envs.compiled import classic

PRIZE, DISTANCE_COST, GAMMA = 100.0, 0.1, 0.99


def box(size):
    return gym.spaces.Box(-np.inf, np.inf, (size,))


class Cluttered(trimtab.CompiledEnv):
    """One of Gymnasium's classic tasks, whose observation is followed by 32 entries of noise."""

    NOISE = 32

    def __init__(self, task):
        with gym.make(task) as real:
            self.observation_space = box(real.observation_space.shape[0] + self.NOISE)
            self.action_space = real.action_space
            self.max_episode_steps = real.spec.max_episode_steps
            self.task = getattr(classic, real.spec.name)()

    def reset(self, key):
        key, for_noise = jax.random.split(key)
        return self.task.reset(key), jax.random.normal(for_noise, (self.NOISE,))

    def observe(self, state):
        return jnp.concatenate([self.task.observe(state[0]), state[1]])

    def step(self, state, action, key):
        inner, reward, terminated = self.task.step(state[0], action, key)
        return (inner, jax.random.normal(key, (self.NOISE,))), reward, terminated


class Errand(trimtab.CompiledEnv):
    """A goal pays +100 and a failure -100. `reward` is `sparse`, `distance` or `potential`."""

    def __init__(self, reward="sparse"):
        self.reward = reward

    def observe(self, state):
        return state

    def step(self, state, action, key):
        after, failed = self.moved(state, action, key)
        arrived = self.info(after)["is_success"]
        reward = PRIZE * arrived - PRIZE * failed
        if self.reward == "distance":
            reward -= DISTANCE_COST * self.distance(after)
        if self.reward == "potential":
            reward += GAMMA * self.worth(after) * ~(arrived | failed) - self.worth(state)
        return after, reward, arrived | failed

    def worth(self, state):
        """The maze's potential: the prize, discounted over the distance."""
        return PRIZE * GAMMA ** self.distance(state)


class Puck(Errand):
    """Push a puck across a table 40 units wide, into a hole. It can fall off the edge."""

    observation_space, action_space = box(4), gym.spaces.Box(-1, 1, (2,))
    max_episode_steps = 100

    def reset(self, key):
        return jnp.float32([-10, 0, 0, 0]) + jnp.float32([2, 10, 0, 0]) * jax.random.uniform(
            key, (4,), minval=-1
        )

    def moved(self, state, action, key):
        speed = 0.8 * state[2:] + 0.2 * action
        place = state[:2] + speed
        return jnp.concatenate([place, speed]), jnp.abs(place).max() > 20

    def distance(self, state):
        return jnp.linalg.norm(state[:2] - jnp.float32([10, 0]))

    def info(self, state):
        return {"is_success": self.distance(state) < 2}


class Hill(Errand):
    """MountainCar, paid only at the flag. The way there first leads away from it."""

    observation_space, action_space = box(2), gym.spaces.Discrete(3)
    max_episode_steps = 200

    def reset(self, key):
        return classic.MountainCar().reset(key)

    def moved(self, state, action, key):
        return classic.MountainCar().step(state, action, key)[0], jnp.zeros((), bool)

    def distance(self, state):
        return 20 * jnp.abs(0.5 - state[0])

    def info(self, state):
        return {"is_success": state[0] >= 0.5}


class Service(trimtab.CompiledEnv):
    """Each request served costs its response time. Under `reward="throughput"` it also pays 10.

    The state is the queue, a load that drifts about 1, and the requests served so far.
    """

    observation_space = box(2)
    max_episode_steps = 100

    def __init__(self, reward="throughput"):
        self.price = 10.0 * (reward == "throughput")

    def reset(self, key):
        return jnp.zeros(3).at[1].set(jax.random.uniform(key, minval=0.5, maxval=1.5))

    def observe(self, state):
        return state[:2]

    def step(self, state, action, key):
        queue, load, served = state
        queue, done, response_time, broke = self.serve(queue, load, action)
        drifted = jnp.clip(load + 0.1 * jax.random.normal(key), 0.5, 1.5)
        state = jnp.stack([queue, drifted, served + done])
        return state, done * (self.price - response_time), broke

    def info(self, state):
        """An episode that broke off has served none of the rest."""
        return {"served": state[2] / self.max_episode_steps}


class Link(Service):
    """Choose how fast to send over a link whose capacity drifts. An overflow ends the episode."""

    action_space = gym.spaces.Box(0, 3, (1,))

    def serve(self, queue, capacity, rate):
        waiting = queue + rate[0]
        sent = jnp.minimum(waiting, capacity)
        return waiting - sent, sent, waiting / capacity, waiting - sent > 8


class Batcher(Service):
    """Wait, run the queue as one batch, or drop it. A batch of under 4 wastes most of its work."""

    action_space = gym.spaces.Discrete(3)

    def serve(self, queue, arrivals, action):
        waiting = jnp.minimum(queue + arrivals, 8)
        done = (action == 1) * waiting * jnp.minimum(waiting / 4, 1)
        return (action == 0) * waiting, done, 1 + waiting / 2, jnp.zeros((), bool)
