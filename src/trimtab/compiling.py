"""How every training program is compiled, and how two of them run side by side."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial, wraps
from typing import Any, TypeVar
from weakref import WeakSet

import jax
from jax.experimental.xla_metadata import set_xla_metadata
from platformdirs import user_cache_path

from trimtab import devices
from trimtab.arrays import Tree, copy_in_line
from trimtab.native import helper, machine
from trimtab.native.program import Program, repeatable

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

# Programs then run on the thread that calls them. Through JAX's own threads, two that should run
# side by side often land on one core. It takes effect only if JAX has not computed yet.
jax.config.update("jax_cpu_enable_async_dispatch", False)


@cache
def _keep_a_cache() -> None:
    if not jax.config.jax_compilation_cache_dir:  # type: ignore[attr-defined]
        jax.config.update("jax_compilation_cache_dir", str(user_cache_path("trimtab") / "compiled"))
        jax.config.update("jax_compilation_cache_max_size", CACHE_BYTES)
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)


def _on_cpu() -> bool:
    return bool(devices.current().platform == "cpu")


def has_native() -> bool:
    """Whether small programs go to `trimtab.native` here, and not to XLA."""
    return _on_cpu() and machine.processor() is not None


def jit(
    function: Callable[..., Any],
    donate: tuple[int, ...] = (),
    *,
    native: bool = False,
    identity: Any = None,
    light: bool = False,
    one_kernel: bool = False,
) -> Callable[..., Any]:
    """`jax.jit` in float32, with a cache that lasts between sessions.

    A `native` program takes and gives NumPy arrays; for its `identity`, see `Program`.
    Among XLA's, a `light` program runs so little that its compilation is what counts.
    On a CPU, `one_kernel` makes the whole function one piece of machine code. That is four times
    as fast for a loop of tiny operations, and far slower for a product of over 32 x 128 x 128.
    """
    if native and (chip := machine.processor()):
        fallback = partial(jit, function, donate, light=light, one_kernel=one_kernel)
        folder, donated = user_cache_path("trimtab") / "native", donate[0] if donate else None
        return Program(function, donated, identity, chip, folder, fallback)
    _keep_a_cache()
    options = _CPU_OPTIONS if _on_cpu() else devices.GPU_OPTIONS
    if _on_cpu() and (light or one_kernel):
        options = options | _LIGHT
    if _on_cpu() and one_kernel:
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
        if isinstance(program, Program):
            program.prepare(*args)
        elif hasattr(program, "lower") and program not in _compiled_ahead:
            _compiled_ahead.add(program)
            program.lower(*args).compile()

    with ThreadPoolExecutor(3) as threads:
        for future in [threads.submit(compile_one, *call) for call in calls]:
            future.result()


def bound(program: Callable[..., Any], carry: Tree, *args: Any) -> Callable[[], Tree]:
    """A quick call to repeat. Each gives the next `carry`; `args` are refilled in between."""
    if isinstance(program, Program):
        return program.bound(carry, *args)
    return repeatable(program, 0, (carry, *args))


def at_hand(tree: Tree) -> Tree:
    """Inputs that a program on the CPU reads where they lie.

    Any other NumPy input is copied by a helper thread, and the program follows it there.
    """
    return jax.tree.map(lambda x: x if isinstance(x, jax.Array) else copy_in_line(x), tree)


def on_device(tree: Tree) -> Tree:
    return jax.block_until_ready(jax.device_put(tree))


def side_by_side(first: Callable[[], First], second: Callable[[], Second]) -> tuple[First, Second]:
    """One small program keeps one core busy, so two independent ones get a thread each."""
    later = helper.meanwhile(second)
    return first(), later.result()


def device_name() -> str:
    return str(devices.current().device_kind)
