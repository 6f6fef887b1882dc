"""Chooses a run's device from its arithmetic. The clock has no say, since rounding differs."""

from math import prod
from typing import Any, NamedTuple

from trimtab import devices
from trimtab.envs.interface import Interface
from trimtab.errors import InputError
from trimtab.nets.layers import Conv
from trimtab.nets.network import Network
from trimtab.nets.scaling import features_of
from trimtab.settings.schema import NetworkSettings, Settings

# Round figures for a laptop and a modest card. benchmarks/gpu.py shows how well they choose.
CPU_FLOPS, GPU_FLOPS = 2e11, 2e12
GPU_START_SECONDS = 10.0  # to open it, and to compile for it
GRADIENT_STEP_SECONDS, ENV_STEP_SECONDS = 200e-6, 100e-6  # to launch a few dozen kernels
ROUND_TRIP_SECONDS, BYTES_PER_SECOND = 500e-6, 1e10
CLEAR_GAIN = 2.0
# How many networks like the policy's a gradient step moves, with target networks as fractions.
_NETWORKS = {"dqn": 1.5, "sac": 4.0, "td3": 3.0}


class Choice(NamedTuple):
    device: devices.Kind
    notes: list[str]


def choose(settings: Settings, interface: Interface, compiled: bool, budget: int) -> Choice:
    wanted = getattr(settings, "device", "auto")
    if wanted == "cpu" or (wanted == "auto" and not _pays(settings, interface, compiled, budget)):
        return Choice("cpu", [])
    if card := devices.gpu():
        note = f"Chose the GPU ({card.device_kind}): this much arithmetic should be faster there."
        return Choice("gpu", [note] * (wanted == "auto"))
    if wanted == "gpu":
        raise InputError(
            "device=gpu, but JAX finds no GPU. For an NVIDIA card, install JAX's build for it with"
            ' pip install "jax[cuda12]", and check CUDA_VISIBLE_DEVICES and JAX_PLATFORMS.'
            " Or leave device out."
        )
    return Choice("cpu", [])


def _pays(settings: Settings, interface: Interface, compiled: bool, budget: int) -> bool:
    """Python environments step and act on the CPU either way, so only their updates count."""
    if not isinstance(settings, NetworkSettings):
        return False
    features = features_of(interface, settings.normalize_obs)
    network = Network.plan(features, settings.net_arch, settings.activation, 1)
    length, updates, batch = _segment(settings.model_dump())
    size = length * settings.n_envs
    passes = 3 * _NETWORKS.get(settings.algo, 2.0) * updates * batch + size * compiled
    flops = 2 * products(network, features.images) * passes
    on_gpu = flops / GPU_FLOPS + updates * GRADIENT_STEP_SECONDS
    if compiled:
        on_gpu += length * ENV_STEP_SECONDS
    else:  # the segment goes there, and the weights come back
        moved = 2 * size * interface.n_pixels + 4 * network.size
        on_gpu += ROUND_TRIP_SECONDS + moved / BYTES_PER_SECOND
    segments = budget / size
    return segments * flops / CPU_FLOPS > CLEAR_GAIN * (GPU_START_SECONDS + segments * on_gpu)


def _segment(values: dict[str, Any]) -> tuple[int, int, int]:
    """Its length, the gradient steps that follow it, and the transitions in each of those."""
    length = values.get("train_freq") or values["n_steps"]
    size = length * values["n_envs"]
    if "gradient_steps" in values:
        steps = values["gradient_steps"]
        return length, size if steps == -1 else steps, values["batch_size"]
    batch = min(values.get("batch_size", size), size)
    return length, values.get("n_epochs", 1) * -(-size // batch), batch


def products(network: Network, images: list[tuple[int, int, int]]) -> int:
    """The multiplications of one observation's way through a network."""
    total = sum(prod(layer.weight_shape) for layer in network.trunk)
    for tower, (height, width, _) in zip(network.towers, images, strict=True):
        for layer in tower:
            height, width = layer.output_size(height, width) if isinstance(layer, Conv) else (1, 1)
            total += prod(layer.weight_shape) * height * width
    return total
