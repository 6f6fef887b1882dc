"""Machine code for this processor: making it with LLVM, and running it. That needs no JAX."""

import ctypes
import platform
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from trimtab.arrays import Array, Tree, zeros_in_line
from trimtab.native.values import DType, Shape


class Processor(NamedTuple):
    name: str
    features: str
    llvm: tuple[int, ...] = ()  # the version that compiles for it

    @property
    def registers(self) -> int:
        """How many there are for vectors. Each holds half as many numbers."""
        return 32 if "+avx512vl" in self.features else 16


class Built(NamedTuple):
    code: bytes
    chip: Processor
    arena_bytes: int
    forks: bool
    constants: list[Array]
    inputs: list[tuple[Shape, DType]]
    outputs: list[tuple[Shape, DType]]  # without those that replace inputs
    skeleton: Tree  # of the results, with a 0 for each array

    def scratch(self) -> tuple[Array, Array]:
        """What a table of pointers begins with."""
        return zeros_in_line((self.arena_bytes,), np.uint8), blank_mailbox()


def blank_mailbox() -> Array:
    return zeros_in_line((5 * 16,), np.int64)


class Loaded(NamedTuple):
    run: Callable[[int], int]
    run_each: Callable[..., None]
    serve: Callable[[int, int], None]
    engine: Any  # owns the code's memory


@cache
def _llvm() -> Any:
    from llvmlite import binding

    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    return binding


@cache
def processor() -> Processor | None:
    """None where this compiler is untested, or cannot work."""
    if (platform.system(), platform.machine()) != ("Linux", "x86_64"):
        return None
    try:
        llvm = _llvm()
        llvm.check_jit_execution()  # SELinux and systemd can forbid executable memory
        features = llvm.get_host_cpu_features()
    except (ImportError, OSError, RuntimeError):
        return None
    if not (features["avx2"] and features["fma"]):
        return None
    return Processor(llvm.get_host_cpu_name(), features.flatten(), llvm.llvm_version_info)


def _target(chip: Processor) -> Any:
    target = _llvm().Target.from_default_triple()
    return target.create_target_machine(
        chip.name, chip.features, opt=1, reloc="pic", codemodel="small", jit=True
    )


def object_code(text: str, chip: Processor) -> bytes:
    llvm, target = _llvm(), _target(chip)
    module = llvm.parse_assembly(text, llvm.create_context())
    module.triple, module.data_layout = target.triple, str(target.target_data)
    module.verify()
    # The kernels are vectorised as written, so LLVM's long pipeline would only take time.
    # NewGVN gains under 1% here, and an assertion within it can end the process.
    passes = llvm.create_new_module_pass_manager()
    for name in ("always_inliner", "sroa", "instruction_combine", "simplify_cfg"):
        getattr(passes, f"add_{name}_pass")()
    passes.run(module, llvm.create_pass_builder(target, llvm.create_pipeline_tuning_options()))
    return target.emit_object(module)  # type: ignore[no-any-return]


@cache  # for good, since a helper may still be in a program that is no longer called
def load(code: bytes, chip: Processor) -> Loaded:
    llvm = _llvm()
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _target(chip))
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    address, pointer, count = engine.get_function_address, ctypes.c_void_p, ctypes.c_int64
    return Loaded(
        ctypes.CFUNCTYPE(count, pointer)(address("run")),
        ctypes.PYFUNCTYPE(None)(address("run_each")),  # too short to be worth freeing the GIL
        ctypes.CFUNCTYPE(None, pointer, count)(address("serve")),
        engine,
    )


def in_turn(built: Built, calls: Sequence[Sequence[Array]]) -> Callable[[], None]:
    """Runs a program that only changes its arguments, once on each sequence of arrays."""
    for own in calls:  # machine code would read and write past the end of a wrong one
        given = [(array.shape, array.dtype) for array in own if array.flags.c_contiguous]
        if given != built.inputs or built.outputs:
            raise ValueError(f"The program was compiled for {built.inputs}, and not for {given}.")
    scratch = built.scratch()
    arrays = [(*scratch, *own, *built.constants) for own in calls]
    tables = np.array([[array.ctypes.data for array in each] for each in arrays], np.uint64)
    sizes = map(ctypes.c_int64, tables.shape[::-1])
    loaded = load(built.code, built.chip)
    run = partial(loaded.run_each, ctypes.c_void_p(tables.ctypes.data), *sizes)
    vars(run)["alive"] = arrays, tables, loaded
    return run
