"""What this machine could do at best: its arithmetic, and bare environments on all its cores."""

import os
import time
import timeit
from functools import cache
from itertools import count, cycle
from math import prod

import numpy as np
from common import on_all_cores
from threadpoolctl import threadpool_limits

import trimtab
from trimtab.envs.interface import Interface
from trimtab.envs.setup import describe_spaces
from trimtab.nets.network import Network
from trimtab.nets.scaling import features_of
from trimtab.training.placement import products

CORES = os.cpu_count()


def bare_rate(name, seconds=1.0):
    """Steps a second under random actions that were drawn beforehand."""
    env = trimtab.make_env(name)
    env.reset(seed=0)
    actions, began = cycle([env.action_space.sample() for _ in range(256)]), time.perf_counter()
    for steps in count(64, 64):
        for _ in range(64):
            _, _, terminated, truncated, _ = env.step(next(actions))
            if terminated or truncated:
                env.reset()
        if (taken := time.perf_counter() - began) > seconds:
            return steps / taken


@cache
def rate_on_all_cores(env):
    return sum(on_all_cores(bare_rate, [env] * CORES))


def _core_flops(side):
    square = np.ones((side, side), np.float32)
    with threadpool_limits(1):
        return 2 * side**3 / min(timeit.repeat(lambda: square @ square, number=1, repeat=40))


@cache
def peak_flops():
    """Of large float32 products, on every core at once."""
    return sum(on_all_cores(_core_flops, [1536] * CORES))


def flops_per_step(work):
    """Those of the networks' products alone, with a critic taken to be like its actor."""
    settings, algo, env = work["settings"], work["algo"], trimtab.make_env(work["env"])
    if algo == "q-learning":
        return 0
    features = features_of(Interface(*describe_spaces(env)), normalize=True)
    network = Network.plan(features, tuple(settings["net_arch"]), "relu", 1)
    whole = products(network, features.images)
    first = prod(network.layers[0].weight_shape)  # its input needs no gradient
    if features.images:
        first *= prod(network.layers[0].output_size(*features.images[0][:2]))
    # Passes: forward, backward for the weights and inputs, and backward for the inputs alone.
    epochs, batch = settings.get("n_epochs", 1), settings.get("batch_size", 0)
    forward, backward, through = {
        "dqn": (1 + 3 * batch, batch, 0),
        "sac": (1 + 8 * batch, 3 * batch, 2 * batch),
        "td3": (1 + 6 * batch, 2.5 * batch, 0.5 * batch),
    }.get(algo, (2 + 2 * epochs, 2 * epochs, 0))
    return 2 * ((forward + through) * whole + backward * (2 * whole - first))


def fastest_rate(work, compiled):
    """Steps a second, if there were nothing but the products and the bare environments."""
    seconds = flops_per_step(work) / peak_flops()
    if not compiled:
        seconds += CORES / min(CORES, work["settings"]["n_envs"]) / rate_on_all_cores(work["env"])
    return 1 / seconds
