"""What an engineer knows of the heater in my_env.py, for --baseline and --potential."""

import numpy as np


def thermostat(observation):
    """Proportional control, in watts."""
    return np.clip(2000 + 800 * (21 - observation["inside"]), 0, 4000)


def comfort(observation):
    """A potential: the higher, the better a state is."""
    return -abs(observation["inside"] - 21)
