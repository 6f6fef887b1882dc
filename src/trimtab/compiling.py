"""How every training program is compiled, and how two of them run side by side."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache, wraps
from threading import Event
from typing import Any, TypeVar
from weakref import WeakSet

import jax
import numpy as np
from jax.experimental.xla_metadata import set_xla_metadata
from platformdirs import user_cache_path

from trimtab.arrays import Array, Tree

First = TypeVar("First")
Second = TypeVar("Second")

CACHE_BYTES = 200_000_000
_CPU_OPTIONS: dict[str, Any] = {
    "xla_backend_optimization_level": 1,  # compiles sooner, and runs as fast
    "xla_cpu_parallel_codegen_split_count": 4,
    "xla_cpu_prefer_vector_width": 512,
    "xla_cpu_experimental_ynn_fusion_type": "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT",
    # Reusing buffers also puts small operations in sequence, which beats handing them to threads.
    "xla_cpu_scheduler_type": "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED",
}
# XLA's older code generator compiles in half the time, but its code is slower.
_LIGHT = {"xla_cpu_use_fusion_emitters": False} if jax.__version_info__ < (0, 11) else {}
_ONE_KERNEL = {"xla_cpu_experimental_ynn_fusion_type": "", "xla_cpu_multi_thread_eigen": False}
_compiled_ahead: WeakSet[Any] = WeakSet()
_alone = Event()
_second_thread = ThreadPoolExecutor(1, "trimtab")

# Programs then run on the thread that calls them. Through JAX's own threads, two that should run
# side by side often land on one core. It takes effect only if JAX has not computed yet.
jax.config.update("jax_cpu_enable_async_dispatch", False)


@cache
def _configure() -> dict[str, Any]:
    if not jax.config.jax_compilation_cache_dir:  # type: ignore[attr-defined]
        jax.config.update("jax_compilation_cache_dir", str(user_cache_path("trimtab") / "compiled"))
        jax.config.update("jax_compilation_cache_max_size", CACHE_BYTES)
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    return _CPU_OPTIONS if jax.default_backend() == "cpu" else {}


def jit(
    function: Callable[..., Any],
    donate: tuple[int, ...] = (),
    *,
    light: bool = False,
    one_kernel: bool = False,
) -> Callable[..., Any]:
    """`jax.jit` in float32, with a cache that lasts between sessions.

    A `light` program runs so little that its compilation is what counts.
    On a CPU, `one_kernel` makes the whole function one piece of machine code. That is four times
    as fast for a loop of tiny operations, and far slower for a product of over 32 x 128 x 128.
    """
    options = _configure()
    if options and (light or one_kernel):
        options = options | _LIGHT
    if one_kernel and options:
        function, options = _as_one_kernel(function), options | _ONE_KERNEL
    program = jax.jit(function, donate_argnums=donate, compiler_options=options)
    if not jax.config.jax_enable_x64:  # type: ignore[attr-defined]
        return program

    def in_float32(*args: Any) -> Any:
        with jax.enable_x64(False):
            return program(*args)

    return in_float32


def _as_one_kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(function)
    def marked(*args: Any) -> Any:
        results = jax.jit(function)(*args)
        return set_xla_metadata(results, xla_cpu_small_call="true", inlineable="false")

    return marked


def compile_all(calls: Sequence[tuple[Any, ...]]) -> None:
    """Compile programs for arguments like these, all at once: XLA works while Python traces."""

    def compile_one(program: Any, *args: Any) -> None:
        if hasattr(program, "lower") and program not in _compiled_ahead:
            _compiled_ahead.add(program)
            program.lower(*args).compile()

    with ThreadPoolExecutor(3) as threads:
        for future in [threads.submit(compile_one, *call) for call in calls]:
            future.result()


def aligned(array: Array) -> Array:
    """A copy on a 64-byte boundary, which a program on the CPU reads where it lies.

    Any other NumPy input is copied by a helper thread, and the program follows it there.
    """
    array = np.asarray(array)
    raw = np.empty(array.nbytes + 64, np.uint8)
    start = -raw.__array_interface__["data"][0] % 64
    copy = raw[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def at_hand(tree: Tree) -> Tree:
    """Inputs that no program has to wait for."""
    return jax.tree.map(lambda x: x if isinstance(x, jax.Array) else aligned(x), tree)


def on_device(tree: Tree) -> Tree:
    return jax.block_until_ready(jax.device_put(tree))


def meanwhile(function: Callable[..., First], *args: Any) -> Future[First]:
    """Call on a second thread. Calls run in the order in which they were made."""
    if not _alone.is_set():
        return _second_thread.submit(function, *args)
    done: Future[First] = Future()
    done.set_result(function(*args))
    return done


def keep_to_one_thread() -> None:
    """For a process among others that fill the cores, where handing work over only costs."""
    _alone.set()


def side_by_side(first: Callable[[], First], second: Callable[[], Second]) -> tuple[First, Second]:
    """One small program keeps one core busy, so two independent ones get a thread each."""
    later = meanwhile(second)
    return first(), later.result()


def device_name() -> str:
    return str(jax.devices()[0].device_kind)
