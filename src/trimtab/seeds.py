"""Every random number of a run follows from its seed, a purpose and a position.

No generator lives across rounds, so a checkpoint has no random state to save.
"""

from enum import IntEnum

import numpy as np

MAX_SEED = 2**31 - 1
_RANGE = 2**28


class Purpose(IntEnum):
    WEIGHTS = 0
    TRAINING = 1
    ENVIRONMENT = 2
    PROBING = 3
    SELECTION = 4


def generator(seed: int, purpose: Purpose, position: int = 0) -> np.random.Generator:
    return np.random.Generator(np.random.SFC64([seed, int(purpose), position]))


def first_episode_seed(seed: int, purpose: Purpose) -> int:
    """Where a run starts counting episode seeds.

    Each purpose has a range of its own, above the small seeds that scoring uses, so a policy
    is never scored on an episode that it was trained or selected on.
    """
    block = {Purpose.PROBING: 1, Purpose.SELECTION: 2, Purpose.ENVIRONMENT: 3}[purpose]
    return block * _RANGE + int(generator(seed, purpose).integers(_RANGE // 2))


def first_scoring_seed(seed: int) -> int:
    """Runs with different seeds are scored on different episodes, so that luck averages out."""
    return seed * 1000 % (_RANGE // 2)


def wrapped(episode_seed: int) -> int:
    """Keep a training episode's seed within 31 bits, which every simulator takes."""
    if episode_seed <= MAX_SEED:
        return episode_seed
    return 3 * _RANGE + episode_seed % (5 * _RANGE)
