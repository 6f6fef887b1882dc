"""This processor: whether programs are compiled for it, and LLVM's part in that. It needs no JAX."""

import ctypes
import platform
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple


class Processor(NamedTuple):
    name: str
    features: str

    @property
    def registers(self) -> int:
        """How many there are for vectors. Each holds half as many numbers."""
        return 32 if "+avx512vl" in self.features else 16


class Loaded(NamedTuple):
    run: Callable[[int], None]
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
    """None where this compiler is untested."""
    if (platform.system(), platform.machine()) != ("Linux", "x86_64"):
        return None
    features = _llvm().get_host_cpu_features()
    if not (features["avx2"] and features["fma"]):
        return None
    return Processor(_llvm().get_host_cpu_name(), features.flatten())


def _target(chip: Processor) -> Any:
    target = _llvm().Target.from_default_triple()
    return target.create_target_machine(*chip, opt=1, reloc="pic", codemodel="small", jit=True)


def object_code(text: str, chip: Processor) -> bytes:
    llvm, target = _llvm(), _target(chip)
    module = llvm.parse_assembly(text, llvm.create_context())
    module.triple, module.data_layout = target.triple, str(target.target_data)
    module.verify()
    # The kernels are vectorised as written, so LLVM's long pipeline would only take time.
    passes = llvm.create_new_module_pass_manager()
    for name in ("always_inliner", "sroa", "instruction_combine", "simplify_cfg", "new_gvn"):
        getattr(passes, f"add_{name}_pass")()
    passes.run(module, llvm.create_pass_builder(target, llvm.create_pipeline_tuning_options()))
    return target.emit_object(module)  # type: ignore[no-any-return]


@cache  # for good, since a helper may still be in a program that is no longer called
def load(code: bytes, chip: Processor) -> Loaded:
    llvm = _llvm()
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _target(chip))
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    run = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(engine.get_function_address("run"))
    serve = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64)
    return Loaded(run, serve(engine.get_function_address("serve")), engine)
