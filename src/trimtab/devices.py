"""Puts JAX's work on the CPU or on a GPU. Importing this imports neither JAX nor NumPy."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Event
from typing import Any, Literal

Kind = Literal["cpu", "gpu"]

# Otherwise XLA picks kernels by timing them, and sums in whatever order threads arrive.
GPU_OPTIONS = {"xla_gpu_deterministic_ops": True}
_own_process = Event()

# By default the first process to use a GPU takes three quarters of its memory.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")


def own_the_process() -> None:
    """Says that no code of the user's will want a GPU once trimtab is done."""
    _own_process.set()


def hide_gpus() -> None:
    """JAX opens every device at its first use, which costs seconds and memory on a GPU.

    This lasts for the rest of the process, and does nothing if JAX has computed already.
    """
    import jax

    jax.config.update("jax_platforms", "cpu")


def gpu() -> Any:
    """The first GPU that JAX can use, or None."""
    import jax

    try:
        return jax.local_devices(backend="gpu")[0]
    except RuntimeError:
        return None


@contextmanager
def using(kind: Kind) -> Iterator[Kind]:
    """Compute there, or on the CPU if there is no GPU. Gives the kind that is used."""
    import jax

    device = gpu() if kind == "gpu" else None
    if device is None and _own_process.is_set():
        hide_gpus()
    before = jax.config.jax_default_device  # type: ignore[attr-defined]
    # `jax.default_device` would hold for this thread only, and training has several.
    jax.config.update("jax_default_device", device or _cpu())
    try:
        yield "gpu" if device else "cpu"
    finally:
        jax.config.update("jax_default_device", before)


def _cpu() -> Any:
    """If JAX_PLATFORMS leaves the CPU out, JAX has only what it names."""
    import jax

    platforms = jax.config.jax_platforms  # type: ignore[attr-defined]
    return jax.local_devices(backend="cpu" if "cpu" in (platforms or "cpu") else None)[0]


def current() -> Any:
    import jax

    chosen = jax.config.jax_default_device  # type: ignore[attr-defined]
    return jax.local_devices(backend=chosen)[0] if isinstance(chosen, str | None) else chosen
