"""Refuses a buffer or a rollout that cannot fit, before any of it is allocated."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from trimtab.envs.interface import SPARE_PLANES, Interface
from trimtab.envs.segment import table_width
from trimtab.errors import InputError
from trimtab.settings.schema import OffPolicySettings, Settings

DEFAULT_BUFFER_BYTES = 2e9
USABLE_SHARE = 0.85
_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


def usable_bytes() -> float:
    free = psutil.virtual_memory().available
    with suppress(OSError, ValueError):
        free = min(free, int(_CONTAINER_LIMIT.read_text()))
    return USABLE_SHARE * free


def replay_row_bytes(interface: Interface) -> float:
    plane = interface.n_pixels // interface.planes * interface.observations.pixel_dtype.itemsize
    return 4 * table_width(interface) + (
        SPARE_PLANES * plane + 8 * interface.planes if plane else 0
    )


def fitted(settings: Settings, interface: Interface, given: Mapping[str, Any]) -> Settings:
    """The settings, with a buffer that the user did not size kept modest."""
    usable, values = usable_bytes(), settings.model_dump()
    length = "train_freq" if "train_freq" in values else "n_steps"
    pixels = interface.n_pixels * interface.observations.pixel_dtype.itemsize
    # A rollout is held as collected, on the device, and rearranged for learning.
    row = 3 * (4 * table_width(interface) + 2 * pixels) + 4 * values.get("n_epochs", 0)
    if values[length] * settings.n_envs * row > usable:
        raise InputError(
            f"n_envs={settings.n_envs} times {length}={values[length]:,} needs"
            f" {values[length] * settings.n_envs * row / 1e9:,.1f} GB of memory, and"
            f" {usable / 1e9:.1f} GB can be used."
            f" {length}={int(usable / row / settings.n_envs)} would fit."
        )
    if not isinstance(settings, OffPolicySettings):
        return settings
    row = replay_row_bytes(interface)
    if "buffer_size" not in given and settings.buffer_size * row > DEFAULT_BUFFER_BYTES:
        settings = settings.model_copy(update={"buffer_size": _round(DEFAULT_BUFFER_BYTES / row)})
    if settings.buffer_size * row > usable:
        raise InputError(
            f"buffer_size={settings.buffer_size:,} needs {settings.buffer_size * row / 1e9:,.1f} GB"
            f" of memory, and {usable / 1e9:.1f} GB can be used."
            f" buffer_size={_round(0.95 * usable / row)} would fit."
        )
    return settings


def _round(number: float) -> int:
    """Down to two leading digits."""
    unit = 10 ** max(0, len(str(int(number))) - 2)
    return max(1, int(number // unit * unit))
