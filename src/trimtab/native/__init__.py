"""Compiles small JAX programs for the CPU, where XLA spends its time between operations.

`program` is the way in, and `building` takes a function through these stages:

1. `graph` flattens its jaxpr, with `expansions` for the rarer primitives.
2. `lowering` turns that into `steps` over `values`. It has `kernels` write the loops, in the terms
   of `code` and `arithmetic`.
3. `schedule` shares the steps between two threads, and `memory` places their buffers.
4. `assembly` writes one LLVM module, which `machine` compiles and loads, and `cache` keeps.

`helper` and runtime.ll are the second thread. Whatever raises `Unsupported` goes to XLA.
"""
