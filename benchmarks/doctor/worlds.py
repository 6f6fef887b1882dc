"""Small environments of different kinds, on which the doctor is measured."""

import math

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Discrete


class World(gym.Env):
    """`begin` sets `state`, and `move` gives the reward and whether the episode has terminated."""

    limit = 60

    def __init__(self, observation_unit=1.0, reward_unit=1.0):
        self.observation_unit, self.reward_unit = observation_unit, reward_unit

    def observe(self):
        return np.array(self.state, np.float32) * np.float32(self.observation_unit)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.age = 0
        self.begin(self.np_random)
        return self.observe(), {}

    def step(self, action):
        self.age += 1
        reward, over = self.move(action, self.np_random)
        return self.observe(), float(reward * self.reward_unit), over, self.age >= self.limit, {}


def readings(count):
    return Box(-np.inf, np.inf, (count,))


class Kiln(World):
    """Hold a temperature through an element that is slow to heat and to cool."""

    observation_space, action_space = readings(2), Discrete(3)

    def begin(self, rng):
        self.state = [rng.uniform(-2, 2), 0.0]

    def move(self, action, rng):
        error, heat = self.state
        heat = 0.9 * heat + 0.03 * (action - 1)
        self.state = [min(max(error + heat + 0.02 * rng.normal(), -4), 4), heat]
        return -abs(error), False


class Orchard(World):
    """Fruit is worth more the riper it is, so picking at once pays a little and waiting a lot."""

    observation_space, action_space = readings(2), Discrete(3)

    def begin(self, rng):
        self.state = [0.0, rng.random()]

    def move(self, action, rng):
        ripeness, price = self.state
        pay = (0.1 + 3 * ripeness**2) * (0.75 + 0.5 * price) if action == 0 else 0.0
        ripeness = (0.0, ripeness, min(ripeness + 0.125, 1.0))[action]
        self.state = [ripeness, 0.8 * price + 0.2 * rng.random()]
        return pay, False


class Slots(World):
    """One machine in three pays more, as a lamp shows, but luck counts for far more than that."""

    observation_space, action_space, limit = readings(2), Discrete(3), 20

    def begin(self, rng):
        self.lucky = rng.integers(3)
        self.state = [self.lucky - 1, rng.random()]

    def move(self, action, rng):
        pay = (action == self.lucky) + 3 * rng.normal()
        self.begin(rng)
        return pay, False


class Puck(World):
    """Bring a sliding puck to the middle of a table."""

    observation_space, action_space = readings(4), Box(-1, 1, (2,))

    def begin(self, rng):
        self.state = [*rng.uniform(-1.5, 1.5, 2).tolist(), 0.0, 0.0]

    def move(self, action, rng):
        (x, y, u, v), (across, along) = self.state, action.tolist()
        u, v = 0.92 * u + 0.02 * across, 0.92 * v + 0.02 * along
        self.state = [min(max(x + u, -2), 2), min(max(y + v, -2), 2), u, v]
        return 1 - math.hypot(x, y), False


class Corridor(World):
    """Every cell looks alike, and in one the controls are swapped: only a coin gets through."""

    observation_space, action_space = readings(1), Discrete(2)
    cells, swapped = 3, (1,)

    def begin(self, rng):
        self.cell, self.state = 0, [1.0]

    def move(self, action, rng):
        forward = (action == 1) != (self.cell in self.swapped)
        self.cell = max(self.cell + (1 if forward else -1), 0)
        return -1.0, self.cell == self.cells


class Turnstiles(Corridor):
    cells, swapped = 4, (2,)


class Broom(World):
    """Keep a broom upright in gusts, paid for each step."""

    observation_space, action_space, limit = readings(2), Box(-1, 1, (1,)), 150

    def begin(self, rng):
        self.state = rng.uniform(-0.15, 0.15, 2).tolist()

    def move(self, action, rng):
        lean, rate = self.state
        rate += 0.3 * lean + 0.25 * float(action[0]) + 0.03 * rng.normal()
        self.state = [lean + 0.1 * rate, rate]
        return 1.0, abs(self.state[0]) > 0.6


class Ferry(World):
    """Steer a ferry along a line, against a current, by its rudder."""

    observation_space, action_space = readings(3), Box(-1, 1, (1,))

    def begin(self, rng):
        self.state = [rng.uniform(-1.5, 1.5), 0.0, rng.uniform(-0.4, 0.4)]

    def move(self, action, rng):
        offset, heading, current = self.state
        heading = min(max(heading + 0.15 * float(action[0]), -1.2), 1.2)
        offset = min(max(offset + 0.15 * (math.sin(heading) + current), -3), 3)
        self.state = [offset, heading, current]
        return -(offset**2) - 0.05 * float(action[0]) ** 2, False


class Courier(World):
    """Cross a town to an address, paid on arrival."""

    observation_space, action_space, limit = readings(4), Discrete(4), 40

    def begin(self, rng):
        here, there = rng.choice(36, 2, replace=False).tolist()
        self.place, self.address = divmod(here, 6), divmod(there, 6)
        self.state = [value / 3 for value in (*self.place, *self.address)]

    def move(self, action, rng):
        way = ((1, 0), (-1, 0), (0, 1), (0, -1))[action]
        self.place = tuple(min(max(a + b, 0), 5) for a, b in zip(self.place, way, strict=True))
        self.state = [value / 3 for value in (*self.place, *self.address)]
        arrived = self.place == self.address
        return 5.0 if arrived else -0.1, arrived


class Bakery(World):
    """Bake for tomorrow's uncertain demand. Flour is paid for today."""

    observation_space, action_space = readings(2), Discrete(4)

    def begin(self, rng):
        self.state = [0.5, rng.uniform(0.2, 0.8)]

    def move(self, action, rng):
        stock, demand = self.state
        sold = min(stock, demand * rng.uniform(0.6, 1.4))
        demand = 0.8 * demand + 0.2 * rng.random()
        self.state = [0.7 * (stock - sold) + 0.4 * action, demand]
        return 3 * sold - 0.5 * action, False


class Airlock(Corridor):
    cells, swapped = 4, (1,)


class Balloon(World):
    """Hold a height by burning or venting, against thermals."""

    observation_space, action_space = readings(3), Discrete(3)

    def begin(self, rng):
        self.state = [rng.uniform(-1, 1), 0.0, rng.uniform(-1, 1)]

    def move(self, action, rng):
        height, climb, wanted = self.state
        climb = 0.85 * climb + 0.03 * (action - 1) + 0.01 * rng.normal()
        self.state = [min(max(height + climb, -2), 2), climb, wanted]
        return math.exp(-4 * (height - wanted) ** 2), False


class Hiker(World):
    """Reach a hut before dark. Hurrying tires, and a tired walker hardly moves."""

    observation_space, action_space = readings(2), Discrete(3)

    def begin(self, rng):
        self.state = [rng.uniform(0, 0.2), rng.uniform(0.5, 1)]

    def move(self, action, rng):
        way, strength = self.state
        way += (0.0, 0.02, 0.07)[action] * strength**2
        self.state = [way, min(max(strength + (0.2, -0.04, -0.15)[action], 0), 1)]
        return (10.0 if way >= 1 else -0.2), way >= 1


class Mixer(World):
    """Blend two streams to an ordered level and warmth."""

    observation_space, action_space = readings(4), Box(-1, 1, (2,))

    def begin(self, rng):
        self.state = [0.0, 0.0, *rng.uniform(-1, 1, 2).tolist()]

    def move(self, action, rng):
        (level, warmth, *ordered), (hot, cold) = self.state, action.tolist()
        level = 0.95 * level + 0.08 * (hot + cold) + 0.01 * rng.normal()
        warmth = 0.95 * warmth + 0.08 * (hot - cold)
        self.state = [level, warmth, *ordered]
        return -10 * (abs(level - ordered[0]) + abs(warmth - ordered[1])), False
